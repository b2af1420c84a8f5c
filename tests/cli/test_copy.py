import json
from pathlib import Path

import pytest

from hybridsearcher import HybridSearcher
from tests.migration.samples import contents, document, filled


@pytest.fixture(autouse=True)
def source(cli):
    filled(20, "./old").close()


def change(url, *documents, delete=()):
    with HybridSearcher(url) as docs:
        docs.upsert(documents)
        docs.delete(delete)


def test_check_copy_audit_and_repair(cli):
    checked = cli("copy", "./old", "./new", "--check")
    assert (checked.code, Path("new").exists()) == (0, False)
    assert "Ready to copy: checked 20 of 20" in checked.out
    assert "Copied 20 documents" in cli("copy", "./old", "./new", "--checkpoint", "move.json").out
    assert cli("copy", "./old", "./new", "--audit", "--sample", 5, "--json").json["checked"] == 5

    change("./new", document(1, year=1), document(2, id="\x1b[2J[red]"), delete=["d00003"])
    audited = cli("copy", "./old", "./new", "--audit")
    assert audited.code == 1
    assert "1 missing, 1 extra, 1 different; 0 repaired" in audited.out
    assert "\x1b" not in audited.out
    assert "[red]" in audited.out
    assert cli("copy", "./old", "./new", "--repair", "--json").json["repaired"] == 3
    assert "The target matches the source." in cli("copy", "./old", "./new", "--audit").out
    assert "Every id and the sample match." in cli("copy", "./old", "./new", "--audit", "--sample", 5).out


def test_where_rename_and_a_schema_from_info(cli):
    info = cli("info", "./old", "--json").json
    fields = info["schema"]["fields"]
    fields["text"] = {**fields.pop("body"), "language": "en"}
    del fields["seen"]
    Path("schema.json").write_text(json.dumps(info))
    options = ["--where", '{"team": "red"}', "--rename", "body=text", "--rename", "seen=", "--schema", "@schema.json"]
    report = cli("copy", "./old", "./new", *options, "--json").json
    assert (report["written"], len(report["losses"])) == (10, 2)
    assert cli("copy", "./old", "./new", *options, "--audit").code == 0
    with HybridSearcher("./new") as new:
        assert new.search("pear").ids == ["d00000", "d00006", "d00012", "d00018"]


def test_a_source_schema_that_leaves_a_field_out_is_a_loss(cli):
    schema = cli("info", "./old", "--json").json["schema"]
    del schema["fields"]["seen"]
    [loss] = cli("copy", "./old", "./new", "--source-schema", json.dumps(schema), "--json").json["losses"]
    assert "leaves out 'seen'" in loss
    audit = ["copy", "./old", "./new", "--source-schema", json.dumps(schema), "--audit"]
    failed = cli(*audit)
    assert (failed.code, "uncompared: 'seen'" in failed.out, "matches" in failed.out) == (1, True, False)
    assert cli(*audit, "--rename", "seen=").code == 0


def test_parts_and_follow(cli):
    command = ["copy", "./old", "./new", "--checkpoint", "move.json", "--updated-field", "seen"]
    assert sum(cli(*command, "--part", f"{part}/2", "--json").json["written"] for part in (0, 1)) == 20
    change("./old", document(20), delete=["d00003"])
    assert "1 deleted" in cli(*command, "--follow").out
    assert cli(*command, "--audit").code == 0


def test_other_data_blocks_a_copy_and_survives_a_merge(cli):
    filled(0, "./new").close()
    change("./new", document(99))
    checked = cli("copy", "./old", "./new", "--check")
    assert (checked.code, "blocker: The target already holds other data" in checked.out) == (1, True)
    assert "--merge" in cli("copy", "./old", "./new").error
    assert cli("copy", "./old", "./new", "--merge", "--checkpoint", "move.json").code == 0
    assert cli("copy", "./old", "./new", "--checkpoint", "move.json", "--repair").code == 1
    assert cli("copy", "./old", "./new", "--merge", "--repair").code == 1
    assert cli("copy", "./old", "./new", "--merge", "--repair", "--where", '{"team": "blue"}').code == 1
    with HybridSearcher("./new") as new:
        assert len(contents(new)) == 21


def test_a_rejected_document_exits_1_and_names_the_file(cli):
    change("./old", document(1, meta={"group": "taken"}))
    outcome = cli("copy", "./old", "./new", "--rename", "team=meta.group", "--rejected", "rejected.jsonl")
    assert outcome.code == 1
    assert "incomplete: 1 rejected" in outcome.out
    assert json.loads(Path("rejected.jsonl").read_text())["id"] == "d00001"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["./old", "./old/"], "target is the source"),
        (["./absent", "./new"], "absent"),
        (["./old", "./new", "--audit"], "new"),
        (["./old", "./new", "--check", "--repair"], "one of them"),
        (["./old", "./new", "--sample", "5"], "--sample goes with"),
        (["./old", "./new", "--audit", "--rejected", "x"], "goes with a copy"),
        (["./old", "./new", "--follow"], "needs --checkpoint"),
        (["./old", "./new", "--every", "5"], "goes with --follow"),
        (["./old", "./new", "--part", "8/8"], "0/8 to 7/8"),
        (["./old", "./new", "--workers", "0"], "workers"),
        (["./old", "./new", "--max-rate", "0"], "max_rate"),
        (["./old", "./new", "--reembed", "embedding"], "FIELD=MODEL"),
        (["./old", "./new", "--rename", "body"], "OLD=NEW"),
        (["./old", "./new", "--rename", "body=a", "--rename", "body=b"], "twice"),
        (["./old", "./new", "--where", "{"], "not valid JSON"),
        (["./old", "./new", "--schema", "[]"], "Not a schema"),
    ],
)
def test_mistakes_are_told_and_write_nothing(cli, arguments, message):
    assert message in cli("copy", *arguments).error
    assert not Path("new").exists()
