import contextlib
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hierwrap
from hierwrap.core.errors import InputError
from hierwrap.core.templates import MAX_TEMPLATE_BYTES, read_template
from tests.fakes import WRAPPER_KINDS, Script, corridor

TEXT = 'Sois brève, as in {"to": 3}.\n\n{prompt}\nRéponse:'


@pytest.mark.parametrize("kind", WRAPPER_KINDS)
def test_the_model_reads_the_prompt_inside_the_template(kind):
    plain = Script("3")
    framed = Script("3")
    envs = corridor(kind, plain), corridor(kind, framed, prompt_template=TEXT)
    assert [env.reset(seed=0)[1]["subgoal"] for env in envs] == ["3", "3"]
    assert framed.prompts == [TEXT.replace("{prompt}", plain.prompts[0])]
    assert len({env.hierarchy.report()["fingerprint"] for env in envs}) == 2


def test_a_teams_prompt_is_framed_once():
    llm = Script("agent_0: north\nagent_1: north")
    arguments = {"n_agents": 2, "prompt": "team", "prompt_template": "<{prompt}>"}
    env = hierwrap.batched_env("HierNavigation-v0", planner=llm, **arguments)
    env.reset(seed=0)
    assert llm.prompts[0].startswith("<agent_0\nPosition")
    assert llm.prompts[0].count(">") == 1
    assert "<" in pickle.loads(pickle.dumps(env.hierarchy.translator)).template


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", " \r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    saved = f"\n{TEXT}\n\n".replace("\n", ending).replace("{prompt}", "{{ PROMPT }}")
    path = tmp_path / "mon modèle.TXT"
    path.write_bytes(saved.encode(encoding))
    assert read_template(str(path)) == TEXT.split("{prompt}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Plan. {promt}", r"t\.txt: .* needs \{prompt\}.* by \{promt\}"),
        (b"{prompt} \xe9", "Save it as UTF-8"),
        (b"{prompt}" + b" " * MAX_TEMPLATE_BYTES, "limit of 100,000 bytes"),
        (None, "no such file"),
    ],
    ids=["misspelt", "latin-1", "huge", "missing"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    if content:
        (tmp_path / "t.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_template(tmp_path / "t.txt")


@given(st.text(), st.text())
def test_any_words_around_the_field_are_kept(before, after):
    template = "{prompt}".join(read_template(f"{before} {{prompt}} {after}"))
    assert "".join(template.split()) == "".join(f"{before}{{prompt}}{after}".split())


@given(st.text())
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InputError):
        assert len(read_template(text)) > 1
