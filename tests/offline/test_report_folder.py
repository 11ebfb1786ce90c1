"""A report folder that is used again holds nothing stale, and loses no other command's report."""

from tests.helpers import gold_table, links


def test_a_shorter_trend_removes_the_steps_of_a_longer_one(cli, saved, tmp_path):
    log, out = saved("log", links("a-b")), tmp_path / "out"
    cli("trend", log, log, log, log, "--out", out)
    (out / "step-4/notes.txt").write_text("mine")
    cli("trend", log, log, "--out", out)
    left = sorted(str(path.relative_to(out)) for path in out.glob("step-*/*"))
    assert (left, (out / "step-3").exists()) == (["step-2/diff.json", "step-2/report.html", "step-4/notes.txt"], False)


def test_another_commands_report_is_kept_under_its_name(cli, saved, tmp_path):
    log, out = saved("log", links("a-b", score=0.9)), tmp_path / "out"
    cli("replay", log, "--out", out)
    report = (out / "report.html").read_text()
    assert "replay-report.html" in cli("sweep", log, "--out", out).err
    assert "replay-report.html" not in cli("sweep", log, "--out", out).err
    assert (out / "replay-report.html").read_text() == report
    cli("replay", log, "--out", out)
    assert sorted(path.name for path in out.glob("*.html")) == ["report.html", "sweep-report.html"]


def test_the_provenance_gives_the_field_of_by(cli, saved, file, tmp_path):
    records = file("records.csv", "record,region\na,north\nb,north\n")
    gold = saved("gold", gold_table("a,b"))
    cli("replay", saved("log", links("a-b")), "--records", records, "--gold", gold, "--by", "region", "--out", tmp_path)
    assert '<tr data-key="--by">' in (tmp_path / "report.html").read_text()
