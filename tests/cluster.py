"""A real Ray cluster of two nodes, which stays on loopback."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

# On any system, the first keeps Ray on loopback. Ray reads it once, whoever imports Ray first.
LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_NUM_REDIS_GET_RETRIES": "1",
}
CLUSTER = """
import sys
from ray.cluster_utils import Cluster
node = {"num_cpus": 1, "object_store_memory": 80_000_000, "node_ip_address": "127.0.0.1"}
cluster = Cluster(True, head_node_args=node | {"include_dashboard": False})
cluster.add_node(**node, num_gpus=1)  # Ray only counts them, so none need exist
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@contextlib.contextmanager
def loopback_cluster(**variables):
    """Yield the cluster's address. Its nodes also get these environment variables."""
    keys = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, LOOPBACK | keys):
        # Without this file, Ray's head asks the metadata addresses of clouds which one it is on.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = os.environ | variables | {"HOME": home}
        with subprocess.Popen([sys.executable, "-c", CLUSTER], env=environment, **pipes) as cluster:
            address = cluster.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address
