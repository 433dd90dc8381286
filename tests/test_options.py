"""The options of fit, apply, invert and fit-apply, usage errors and lazy imports."""

import importlib.util
import os
import pkgutil
import pty
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import COMMAND

import normcli
from normcli.cli import context
from normcli.cli.app import run_command
from normcli.formats.registry import FORMATS
from normcli.jit.abi import get_symbol_name

TABLE = "g,a,b,price\nA,2,10,90\nA,4,30,110\nB,10,50,90\nB,10,30,110\n"


@pytest.fixture
def fit(cli):
    """Write t.csv and p.json in process, for the tests that are about a later command."""

    def fit(table=TABLE, method="minmax", **options):
        normcli.fit(cli.write("t.csv", table), method, **options).save(cli.directory / "p.json")

    return fit


def get_methods(result):
    return {name: column["method"] for name, column in result.json["columns"].items()}


def test_default_column_selection_reports_exclusion_reasons(cli):
    header = ",x,paid,zip,big,id,user_id,PassengerId,flag,yes,none,name,g"
    rows = [
        f"{n},{n}.5,{n + 2},0{n}1,900719925474099{n + 3},{n},{n},{n},{n % 2},true,NA,n{n},{n // 2}"
        for n in range(4)
    ]
    result = cli("fit", "--by", "g", stdin="\n".join([header, *rows]))
    assert list(get_methods(result)) == ["x", "paid"]
    assert result.err.splitlines()[1] == (
        'Left alone: "Unnamed: 0" (index); "zip" (zero-padded codes); "big" (integers past 2^53); '
        '"id", "user_id", "PassengerId" (id); "flag" (0/1 flag); "yes", "name" (text); '
        '"none" (no values); "g" (group key).'
    )


def test_selectors(cli):
    table = '"a,b",a,w[kg],wk,p_id,p_flag,p_name,p_skip, Tall ,a\n1,2,3,4,5,0,u,6,7,8\n'
    selectors = ["-c", "a,b", "-c", "w[kg],p_*", "-c", "tall,a.1", "-x", "*skip"]
    selected = get_methods(cli("fit", *selectors, stdin=table))
    assert list(selected) == ["a,b", "w[kg]", "p_id", "p_flag", " Tall ", "a.1"]


def test_a_name_takes_precedence_over_a_glob(cli):
    result = cli("fit", "-m", "a=robust", "-m", "[ab]=maxabs", "-m", "mean", stdin=TABLE)
    assert get_methods(result) == {"a": "robust", "b": "maxabs", "price": "mean"}


def test_a_non_numeric_cell_fails_and_suggests_flags(cli):
    cli.write("train.csv", "age,x\n30,2\n12y,3\n40,4\n")
    assert cli.assert_fails(1, "", "fit", "train.csv").err == (
        'normcli fit: train.csv line 3, column "age": "12y" is not a number. Pass --na 12y to '
        "treat it as missing, or -x age to exclude the column.\n"
    )
    assert cli("fit", "train.csv", "--na", "12y").json["columns"]["age"]["missing"] == 1


def test_a_constant_column_prints_a_notice_unless_quiet(cli):
    assert '(the scale is 1): "k".' in cli("fit", stdin="k,x\n5,2\n5,3\n").err
    assert cli("fit-apply", "-q", stdin="k,x\n5,2\n5,3\n").err == ""


def test_apply_needs_every_fitted_column_that_is_selected(cli, fit):
    fit(target="price")
    message = 'lacks the fitted column "b". Did you mean "bb"? Pass -x b'
    cli.assert_fails(1, message, "apply", "p.json", stdin="a,bb\n4,30\n")
    assert cli("apply", "p.json", "-x", "b", stdin="a,bb\n4,30\n").text == "a,bb\n0.25,30\n"
    assert cli("apply", "p.json", "-c", "p*", stdin="a,price\n4,95\n").text == "a,price\n4,0.25\n"
    cli.assert_fails(1, "has none of the fitted columns", "invert", "p.json", stdin="pred\n1\n")


def test_names_match_ignoring_case_and_spaces_unless_another_column_had_that_name(cli, fit):
    fit("Size,age,Age\n2,2,x\n10,10,y\n")
    assert cli("invert", "p.json", stdin=" SIZE,Age\n1,1\n").text == " SIZE,Age\n10,1\n"


def test_without_a_header_the_column_count_must_match(cli, fit):
    fit("2,10\n10,50\n", reading=normcli.Reading(header=False))
    assert cli("apply", "p.json", stdin="4,30\n").text == "0.25,0.5\n"
    cli.assert_fails(
        1, "has 3 columns and no header, but the fit had 2", "apply", "p.json", stdin="1,2,3"
    )


def test_missing_cells_pass_through_verbatim(cli):
    cells = ["", "NA", "n/a", "#N/A", "nan", "NULL", "None", "?", "-", ".", "lost", "<=0.5"]
    table = "k,x\nu,2\nu,4\n" + "".join(f"u,{cell}\n" for cell in cells)
    result = cli("fit-apply", "--na", "lost", "--na", "<=0.5", "--save", "p.json", stdin=table)
    assert result.get_cells("x") == ["-1.0", "1.0", *cells]
    assert cli("invert", "p.json", stdin=result.out).text == table


def test_a_numeric_na_token_matches_by_value_only_in_its_columns(cli, fit):
    fit("a,b\n-200.0,-200\n2,0\n10,200\n", na=["a=-200", "b=<=5"])
    result = cli("apply", "p.json", "--na", "b=999", stdin="a,b\n-2e2,-200\n4,999\n4,<=5\n")
    assert result.text == "a,b\n,0.0\n0.25,\n0.25,<=5\n"
    assert "2 cells emptied by --na" in result.err
    assert cli("invert", "p.json", stdin="a\n-200\n").text == "a\n-1598\n"


def test_map_accepts_lists_and_globs_and_invert_changes_no_other_column(cli, fit):
    fit()
    table = "a,b,p10,p90\n1,1,0,0.5\n"
    assert cli("invert", "p.json", "--map", "p*=price", stdin=table).text.endswith("1,1,90,100\n")
    result = cli("invert", "p.json", "--map", "p10,p90=b,price", "-c", "a", stdin=table)
    assert result.text.endswith("10,1,10,100\n")
    result = cli("apply", "p.json", "--map", "lag=price", stdin="a,b,lag\n4,30,95\n")
    assert result.text == "a,b,lag\n0.25,0.5,0.25\n"


def test_as_reads_headerless_numbers(cli, fit):
    fit()
    result = cli("invert", "p.json", "--as", "price", stdin="0.5\n\n-1e-1\n0.123456\n")
    assert result.text == "100\n\n88\n92.46912\n"
    cli.assert_fails(
        1, "--as reads one number a line", "invert", "p.json", "--as", "a", stdin="1;2\n"
    )


def test_spread_scales_without_any_shift_and_only_linear_methods(cli, fit):
    fit(method=["minmax", "a=log1p"], range=(-1, 1))
    assert cli("invert", "p.json", "--spread", stdin="price\n0.5\n").text == "price\n5\n"
    cli.assert_fails(
        2, "--spread needs a linear method", "invert", "p.json", "--spread", stdin="a\n1\n"
    )


def test_out_of_range_values_are_counted_and_clip_clamps_them(cli, fit):
    fit(method=["minmax", "b=quantile"], exclude="price")
    table = "a,b\n0,10\n18,99\n"
    result = cli("apply", "p.json", stdin=table)
    assert result.text == "a,b\n-0.25,0.0\n2.0,1.0\n"
    assert "3 values outside the fitted range" in result.err
    result = cli("apply", "p.json", "--clip", stdin=table)
    assert result.get_numbers("a") == [0, 1] and "3 values clipped" in result.err
    assert cli("invert", "p.json", "--clip", stdin="a\n-1\n7\n").text == "a\n2\n10\n"


def test_float64_overflow_is_an_error(cli, fit):
    fit("x\n1e-10\n2e-10\n")
    cli.assert_fails(
        1,
        'line 2, column "x": "1e300" is so far from the fitted center',
        "apply",
        "p.json",
        stdin="x\n1e300",
    )
    cli.assert_fails(1, "spans too wide a range", "fit", "-m", "minmax", stdin="x\n-1e308\n1e308\n")


def test_decimals_rounds_in_apply_and_invert(cli):
    options = ["-m", "minmax", "--save", "p.json", "--decimals", 3]
    assert cli("fit-apply", *options, stdin="x\n1\n5\n10\n").text == "x\n0.0\n0.444\n1.0\n"
    assert cli("invert", "p.json", "--decimals", 1, stdin="x\n0.444\n0.5\n").text == "x\n5\n5.5\n"


def test_dtype_fitted_rounds_to_integers_in_csv_too(cli, fit):
    fit("n,x\n2,2.5\n10,10.5\n")
    result = cli("invert", "p.json", "--dtype", "fitted", stdin="n,x\n0.34375,0.34375\n")
    assert result.text == "n,x\n5,5.25\n"


def test_the_norm_column_is_appended_used_and_dropped(cli):
    table = "a,flag,b,y\n3,0,4,7\n0,0,0,8\nNA,1,0,9\n"
    options = ["-m", "unit", "--norm-column", "len", "-x", "y", "--save", "p.json"]
    message = "a target cannot be part of a row's norm"
    cli.assert_fails(1, message, "fit", "-m", "unit", "--target", "y", stdin=table)
    result = cli("fit-apply", *options, stdin=table)
    assert result.text == (
        "a,flag,b,y,len\n0.6,0.0,0.8,7,5.0\n0.0,0.0,0.0,8,0.0\nNA,1.0,0.0,9,1.0\n"
    )
    assert cli("invert", "p.json", stdin=result.out).text == table
    assert cli("invert", "p.json", "-c", "a", stdin=result.out).get_numbers("len") == [5, 0, 1]
    cli.assert_fails(1, 'already has a column "len"', "apply", "p.json", stdin=result.out)
    cli.assert_fails(
        2, "needs each of them once, or none", "apply", "p.json", "-x", "a", stdin=table
    )
    cli.assert_fails(1, 'lacks the column "len"', "invert", "p.json", "--as", "a", stdin="0.6\n")


def test_unit_without_its_norms_cannot_be_inverted(cli, fit):
    fit(method="unit")
    cli.assert_fails(1, "unit lost the length of each row", "invert", "p.json", "t.csv")


def test_without_a_header_the_norm_column_follows_the_fitted_columns(cli, fit):
    fit("3,4\n6,8\n", "unit", norm_column="len", reading=normcli.Reading(header=False))
    assert cli("invert", "p.json", stdin="0.6,0.8,5.0\n").text == "3,4\n"
    cli.assert_fails(1, 'lacks the column "len"', "invert", "p.json", stdin="0.6,0.8\n")


def test_a_constant_group_takes_the_overall_scale_and_an_unseen_one_the_overall_fit(cli, fit):
    fit(by="g", columns="a")
    result = cli("apply", "p.json", "--unseen", "global", stdin="g,a\nA,3\nB,12\nC,4\n")
    assert result.get_numbers("a") == [0.5, 0.25, 0.25]
    assert "1 row of unseen groups" in result.err
    cli.assert_fails(
        1, 'lacks the column "g", which the fit is grouped', "invert", "p.json", stdin="a\n1"
    )


def test_by_accepts_several_keys(cli):
    table = 'g,h,x\na,7,1\n"a",7.0,3\na,8,10\na,8,30\nb,7,5\nb,7,6\n'
    assert cli("fit-apply", "--by", "g,h", stdin=table).get_numbers("x") == [-1, 1] * 3


def test_fit_apply_on_a_pipe_equals_fit_and_apply_on_a_file(cli):
    temp_directory = cli.write("t.csv", TABLE).with_name("temp")
    temp_directory.mkdir()
    options = ["-m", "robust", "--shared", "--percentiles", 10, 90]
    combined = cli(
        "fit-apply", *options, "--save", "p.json", stdin=TABLE, env={"TMPDIR": str(temp_directory)}
    )
    params = cli("fit", "t.csv", *options).out
    assert params == (cli.directory / "p.json").read_bytes()
    assert cli("apply", "-", "t.csv", stdin=params).out == combined.out
    assert not list(temp_directory.iterdir())


def test_the_format_comes_from_the_flag_then_the_extension_then_the_input(cli, fit):
    fit()
    cli("apply", "p.json", "t.csv", "-o", "parquet.out", "--format", "parquet")
    assert pq.read_table(cli.directory / "parquet.out")["a"].to_pylist() == [0, 0.25, 1, 1]
    cli("invert", "p.json", "parquet.out", "-o", "back.tsv")
    assert (cli.directory / "back.tsv").read_text() == TABLE.replace(",", "\t")
    tsv_result = cli("apply", "p.json", "back.tsv")
    assert tsv_result.get_cells("a", "\t") == ["0.0", "0.25", "1.0", "1.0"]
    assert cli("invert", "p.json", "--format", "csv", stdin=tsv_result.out).text == TABLE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit t.csv --nope", "No such option"),
        ("fit t.csv -j 0", ". See normcli fit --help."),
        ("fit t.csv -m minmx", '"minmx" is not a method. Did you mean minmax?'),
        ("fit t.csv -m mean -m robust", "only one default"),
        ("fit t.csv -m a=mean -m a=robust", '-m gives "a" both mean and robust'),
        ("fit t.csv -c a -m b=mean", '-m names "b", which -c does not select'),
        ("fit t.csv --range 0 1", "is an option of minmax, percentile, which no column uses"),
        ("fit t.csv -m a,b,price=mean --ddof 1", "--ddof is an option of zscore"),
        ("fit t.csv --norm-column n", "--norm-column is an option of unit"),
        ("fit t.csv -m unit --norm-column a", "--norm-column a is already a column"),
        ("fit t.csv -m unit --by g", "--by has no effect on unit"),
        ("fit t.csv -m unit --norm 0", "--norm needs 1, 2, max or another number above 0"),
        ("fit t.csv -m minmax --range 1 1", "with LO below HI"),
        ("fit t.csv -m robust --percentiles 5 101", "must lie from 0 to 100"),
        ("fit t.csv -m quantile --knots 1", "--knots needs an integer of at least 2"),
        ("fit t.csv --target prize", 'matches no column in t.csv. Did you mean "price"?'),
        ("fit t.csv --na 9,999", "can be read in two ways. Write 9999 or 9.999."),
        ("apply p.json t.csv -x g", '-x "g" matches no column that was fitted'),
        ("apply p.json t.csv -x *", "-c and -x leave no column"),
        ("apply p.json t.csv --decimals -1", "--decimals is from 0 to"),
        ("apply p.json t.csv t.csv", "several inputs need -o DIRECTORY"),
        ("apply -", "PARAMS and INPUT cannot both be standard input"),
        ("invert p.json t.csv --map a", "--map needs COLS=FITTED"),
        ("invert p.json t.csv --map a=b,price", "pairs 1 column with 2 fitted"),
        ("invert p.json t.csv --as a -c b", "--as reads one number a line"),
        ("invert p.json t.csv --spread --clip", "--clip does not apply to --spread"),
        ("fit-apply t.csv --save -", "cannot both go to standard output"),
    ],
)
def test_usage_errors(cli, fit, arguments, message, monkeypatch, capfd):
    fit()
    monkeypatch.chdir(cli.directory)
    assert run_command(arguments.split()) == 2  # in process, because there are so many
    out, err = capfd.readouterr()
    assert err.startswith(f"normcli {arguments.split()[0]}: ") and message in err
    assert (out, err.count("\n")) == ("", 1)


def test_help_version_and_completion(cli):
    assert "--spread" in cli("invert", "-h").text
    assert cli("--version").text == f"normcli {normcli.__version__}\n"
    completion_env = {
        "_NORMCLI_COMPLETE": "complete_bash",
        "COMP_WORDS": "normcli inv",
        "COMP_CWORD": "1",
    }
    assert cli(env=completion_env).text.split() == ["invert"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("apply p.json", "no input. Name a file"),
        ("apply - t.csv", "standard input is a terminal"),
        ("apply p.json t.csv --format parquet", "Parquet is not written to a terminal"),
    ],
)
def test_a_terminal_is_rejected_as_input_and_as_parquet_output(cli, fit, arguments, message):
    fit()
    master_fd, slave_fd = pty.openpty()
    with os.fdopen(master_fd), os.fdopen(slave_fd) as terminal:
        process = subprocess.run(
            [*COMMAND, *arguments.split()],
            cwd=cli.directory,
            stdin=terminal,
            stdout=terminal,
            stderr=subprocess.PIPE,
            text=True,
            timeout=30,
        )
    assert process.returncode == 2 and message in process.stderr


def test_heavy_modules_are_not_imported_with_a_warm_cache(cli):
    cli.write("t.csv", TABLE)
    commands = [
        "fit-apply t.csv --by g --save p.json -o n.parquet",
        "invert p.json n.parquet --dtype fitted -o back.parquet",
        "fit back.parquet -m robust -m a=quantile --by g -o q.json",
        "apply q.json back.parquet -o n.csv",
        "invert q.json n.csv",
    ]

    def list_imported_modules(command):
        lines = cli(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).err.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    for command in commands:
        modules = list_imported_modules(command)
        if "numba" in modules:  # the cache was cold
            modules = list_imported_modules(command)
        assert "numpy" in modules and not modules & {"pandas", "numba", "scipy", "rich"}, command


def test_fast_path_options_and_parquet_import_only_required_modules(cli):
    pq.write_table(pa.table({"x": [1.0, 3.0]}), cli.directory / "t.parquet")
    command = "fit t.parquet -j 2 -m minmax --range -1 2.5 --skip-rows 0"
    cli(*command.split())  # in case the cache is cold
    result = cli(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert result.json["columns"]["x"]["range"] == [-1, 2.5]
    assert "pyarrow" in modules
    for name in ["pydantic", "pyarrow.fs", "normcli.formats.csv.reader", "normcli.transform"]:
        assert importlib.util.find_spec(name) and name not in modules


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("-j 0", "greater than or equal to 1"),
        ("-j 1025", "less than or equal to 1024"),
        ("--header-line 0", "greater than or equal to 1"),
        ("--skip-rows 1x", "valid integer"),
        ("--range 0 1x", "valid number"),
        ("--distribution Normal", "'uniform'"),
    ],
)
def test_values_outside_the_fast_path_are_validated_by_typer(cli, option, message):
    cli.assert_fails(2, message, "fit", *option.split(), stdin=TABLE)


def test_background_compiled_kernels_exist():
    names = [*context.STATISTICS_KERNELS, *context.ROUNDING_KERNELS]
    for entry in FORMATS.values():
        names += [*entry.read_kernels, *entry.write_kernels]
    for name in names:
        assert get_symbol_name(pkgutil.resolve_name(name)) == name
