"""The command-line interface. Only `normcli.__main__` imports this package."""
