"""No key or password reaches a config, a folder's name or a message."""

import pytest

from hierwrap.cli.main import main
from hierwrap.core.errors import InputError
from hierwrap.core.secrets import redact, redact_table, refuse_secrets
from hierwrap.core.specs import make_planner
from hierwrap.runs.config import read_config

SECRET = "hunter2"
NAMES = ["openai_api_key", "hf_token", "password", "apiKey", "X-API-Key", "KEY", "client_secret"]
SPECS = [
    *(f"openai:m?seed=1&{name}={SECRET}" for name in NAMES),
    f"hf:m?token={SECRET}",
    f"lora:a?use_auth_token={SECRET}",
    f"mine:m,api_key={SECRET}",
    f"openai:m?base_url=http://me:{SECRET}@127.0.0.1/v1",
    f"openai:m?base_url=http%3A%2F%2Fme%3A{SECRET}%40127.0.0.1",
    f"openai:m?base_url=http://127.0.0.1/v1?api-key={SECRET}",
    f'openai:m?extra_body={{"provider": {{"api_key": "{SECRET}"}}}}',
    f'openai:m?extra_headers={{"X-Own": "{SECRET}"}}',
    f"openai:m?user=sk-{SECRET * 5}",
]


@pytest.mark.parametrize("spec", SPECS)
def test_a_spec_with_a_secret_is_refused_without_repeating_it(spec):
    with pytest.raises(InputError, match="holds a secret") as caught:
        make_planner(spec, None)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("spec", SPECS)
def test_a_redacted_table_has_no_secret_and_is_accepted(spec):
    table = redact_table({"planner": spec, "env": {"password": SECRET}})
    refuse_secrets(table)
    assert SECRET not in repr(table)


@pytest.mark.parametrize(
    "assignment",
    [
        f"planner={SPECS[0]}",
        f"fallback={SPECS[0]}",
        f"evaluation.planner={SPECS[0]}",
        f"settings.react.model={SPECS[0]}",
        f"api_key={SECRET}",
        "password=1234",
    ],
)
def test_a_secret_is_refused_wherever_a_config_holds_it(assignment):
    with pytest.raises(InputError, match="holds a secret"):
        read_config("navigation").assigned([assignment])


def test_the_value_of_a_key_variable_is_refused_under_any_name(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-and-long")
    with pytest.raises(InputError, match="the value of OPENAI_API_KEY"):
        refuse_secrets("openai:m?mine=made-up-and-long")


def test_a_sweep_with_a_secret_makes_no_folder(tmp_path):
    flags = ["--sweep", f"planner=rule,{SPECS[1]}", "--out", str(tmp_path / "study")]
    assert main(["train", "navigation", *flags]) == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "text",
    [
        "openai:m?max_tokens=9&eos_token=x&prompt_cache_key=a&base_url=http://127.0.0.1:80/v1",
        "hf:google/flan-t5-small@0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
        'Which door? key=red. Answer as {"key": "red"}. {prompt}',
    ],
)
def test_ordinary_settings_are_left_alone(text):
    refuse_secrets({"planner": text, "env": {"key": "red", "secret": 7, "has_password": True}})
    assert redact(text) == text
