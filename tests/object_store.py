"""A mock S3 server on loopback, and an environment that points AWS clients only at it."""

import contextlib
import os
import threading

import pytest


class Bucket:
    def __init__(self, client, name):
        self.client, self.name, self.url = client, name, f"s3://{name}"
        client.create_bucket(Bucket=name)

    def put_object(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return f"{self.url}/{key}"

    def get_object(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def read_objects(self, prefix=""):
        """Return the content by key under `prefix`, without the empty directory markers."""
        listing = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix)
        keys = [entry["Key"] for entry in listing.get("Contents", [])]
        return {
            key.removeprefix(prefix): self.get_object(key) for key in keys if not key.endswith("/")
        }


class Server:
    def __init__(self):
        self.endpoint, self.requests = None, []

    def create_bucket(self):
        import boto3

        client = boto3.Session().client("s3", endpoint_url=self.endpoint)
        return Bucket(client, f"bucket-{os.urandom(4).hex()}")


@contextlib.contextmanager
def serve_s3():
    """Run the server. Processes that start inside the `with` block use it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)

        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        app, server = create_backend_app("s3"), Server()

        def record_request(environ, start_response):
            server.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"]))
            return app(environ, start_response)

        listener = make_server("127.0.0.1", 0, record_request, threaded=True)
        server.endpoint = f"http://127.0.0.1:{listener.port}"
        patch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            listener.shutdown()
            listener.server_close()
