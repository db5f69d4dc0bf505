"""Pushes exported runs to the Hugging Face Hub, and fetches them from it.

A *hub id* is ``OWNER/NAME``, with an optional ``@REVISION`` when it is fetched.
"""

import tempfile
from pathlib import Path

from hierwrap.core.errors import HierwrapError, InputError, quote, require
from hierwrap.core.files import errors_about
from hierwrap.policies.llm.sources import HUB_ID
from hierwrap.runs.export import export_run
from hierwrap.runs.folder import CONFIG
from hierwrap.runs.tables import read_toml, texts_in

_FILES_OF_A_NEW_REPOSITORY = {".gitattributes"}


def push_run(run: Path, hub_id: str, with_source: bool = False, public: bool = False) -> str:
    """Export a run into a new or empty model repository, and return that repository's address."""
    require("hub", "huggingface_hub")
    from huggingface_hub import HfApi

    if not HUB_ID.fullmatch(hub_id) or "@" in hub_id:
        raise InputError(f"{quote(hub_id)} is no hub id. Write it as OWNER/NAME.")
    with tempfile.TemporaryDirectory() as scratch:
        export = Path(scratch, "export")
        export_run(run, export, with_source, name=hub_id)
        api = HfApi()
        try:
            address = api.create_repo(hub_id, private=not public, exist_ok=True)
            repository = api.model_info(hub_id)
            if {file.rfilename for file in repository.siblings or ()} - _FILES_OF_A_NEW_REPOSITORY:
                raise InputError(f"{hub_id} holds files already. Choose another name.")
            if not repository.private and not public:
                raise InputError(f"{hub_id} is public. Add --public, or choose another name.")
            api.upload_folder(repo_id=hub_id, folder_path=export, commit_message="Add the run")
        except InputError:
            raise
        except Exception as error:  # the library's errors of HTTP and of connections share no base
            raise HierwrapError(
                f"Cannot push to {hub_id} ({type(error).__name__}). Check the name and the "
                "connection, and log in with `hf auth login`."
            ) from error
    return str(address)


def is_hub_id(source: object) -> bool:
    """Return whether a text names a run on the Hub. A path within an existing folder never does.

    >>> is_hub_id("someone/maze-run@main"), is_hub_id("maze"), is_hub_id("configs/maze.toml")
    (True, False, False)
    """
    if not isinstance(source, str) or not HUB_ID.fullmatch(source):
        return False
    owner, _, _ = source.partition("/")
    return not source.lower().endswith(".toml") and not Path(owner).exists()


def fetch_run(hub_id: str) -> Path:
    """Download a run into the Hub's cache, and return its folder. None of its code is run."""
    require("hub", "huggingface_hub")
    from huggingface_hub import HfApi
    from huggingface_hub.errors import EntryNotFoundError

    name, _, revision = hub_id.partition("@")
    api = HfApi()
    try:
        # The config comes first, so that a repository which is no run is not downloaded whole.
        config = Path(api.hf_hub_download(name, CONFIG, revision=revision or None))
        _refuse_named_server(config, hub_id)
        commit = config.parent.name  # the cache keeps a file in a folder named after its commit
        return Path(api.snapshot_download(name, revision=commit))
    except InputError:
        raise
    except (OSError, ValueError, EntryNotFoundError) as error:
        raise InputError(
            f"{quote(hub_id)} is not a run folder, and the Hugging Face Hub did not supply such a "
            f"run ({type(error).__name__}). Check the path, or the id and your login."
        ) from error


def _refuse_named_server(config: Path, hub_id: str) -> None:
    """Refuse a stranger's config that would send the user's API key to a server of its choice."""
    with errors_about(hub_id):
        texts = texts_in(read_toml(config))
    if any("base_url" in text.lower() for text in texts):
        raise InputError(
            f"{hub_id} names a model server, which would be sent your OPENAI_API_KEY. If you trust "
            f"it, download the run with `hf download`, and give its folder."
        )
