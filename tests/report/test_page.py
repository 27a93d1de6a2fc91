import re

import pytest
from lxml import html
from paths import TESTS

import umlrl
from umlrl.api import load_plant
from umlrl.frontend.syntax.parser import quote_name
from umlrl.report.episodes import build_episode_policy
from umlrl.runtime.decisions.table import build_decision_table
from umlrl.runtime.envs.trace import simulate_episode

MARKUP = '</script><img src=x onerror=alert(1)>"&amp;{{7*7}}\\N'

# A jam can't be undone, and `pray` is never valid.
PRESS = f"""
@Task(start="instance", until="safe", discount="0.9", horizon="20")
model {quote_name(f"M{MARKUP}")}

class {quote_name(f"C{MARKUP}")}
attributes
  @Range(min="0", max="3")
  {quote_name(f"n{MARKUP}")} : Integer init: 0;
operations
  start() begin end
  {quote_name(f"a{MARKUP}")}() begin
    self.{quote_name(f"n{MARKUP}")} := self.{quote_name(f"n{MARKUP}")} + 1
  end
  jam() begin end
  pray() begin end
    pre: self.{quote_name(f"n{MARKUP}")} > 5
statemachines
  psm Status
  states
    new:initial
    off
    {quote_name(f"s{MARKUP}")}
    jammed
  transitions
    new -> off {{ create }}
    off -> {quote_name(f"s{MARKUP}")} {{ start() }}
    off -> jammed {{ jam() }}
    {quote_name(f"s{MARKUP}")} -> {quote_name(f"s{MARKUP}")} {{ {quote_name(f"a{MARKUP}")}() }}
  end
constraints
  @Goal()
  inv {quote_name(f"i{MARKUP}")}: self.{quote_name(f"n{MARKUP}")} = 3
end
"""


@pytest.fixture(scope="module")
def press(tmp_path_factory, report):
    directory = tmp_path_factory.mktemp("press")
    (directory / "press.use").write_text(PRESS)
    (directory / "press.soil").write_text(f"!new {quote_name(f'C{MARKUP}')}('p')")
    result = report(directory / "press.use", directory / "press.html")
    assert result.exit_code == 0, result.output
    return directory / "press.html"


def read_text(path, query):
    (element,) = html.fromstring(path.read_bytes()).xpath(query)
    return " ".join(element.text_content().split())


def test_report_shows_optimal_value_rules_and_findings(press):
    best = -1 - 0.9 - 0.9**2 + 10 * 0.9**3
    assert f"Optimal value{best:.3f}" in read_text(press, "//div[@class='tiles']")
    assert "with100.00%2 of 2" in read_text(press, "//section[@id='learning']//tbody")
    assert "p.start()" in read_text(press, "//*[@id='rules']")
    findings = html.fromstring(press.read_bytes()).find_class("finding")
    assert any(
        "problem" in finding.classes and "p.jam()" in finding.text_content() for finding in findings
    )
    assert any("p.pray()" in finding.text_content() for finding in findings)


def test_report_escapes_model_text(press):
    page = html.fromstring(press.read_bytes())
    assert len(page.xpath("//script")) == 2
    assert not page.xpath("//img | //*[@src or @onerror]")
    assert all(re.match("#|data:", link) for link in page.xpath("//@href"))
    assert read_text(press, "//h1") == f"M{MARKUP}"
    assert f"a{MARKUP}()" in read_text(press, "//section[@id='process']")
    for figure, name in (("classes", "C"), ("m0", "s")):
        drawn = read_text(press, f"//*[@id='figure-{figure}']//svg")
        assert f"{name}{MARKUP}".replace(" ", "") in drawn.replace(" ", "")


def test_episode_viewer_steps_through_trace(press, open_offline):
    model, page = press.with_suffix(".use"), open_offline(press)
    trace = simulate_episode(load_plant(model), umlrl.solve(model).policy())
    state = dict(trace.start)

    def read_variables():
        rows = page.locator("#variables tr").all()
        return dict(row.locator("td").all_text_contents()[:2] for row in rows)

    assert page.is_disabled("#previous")
    assert page.locator("#machines .active").text_content().strip() == "off"
    for step in trace.steps:
        page.click("#next")
        state |= step.changes
        assert page.text_content("#step-details h4") == step.action
        assert read_variables() == {name: str(value) for name, value in state.items()}
    assert page.is_disabled("#next")
    assert "success" in page.text_content("#step-details")
    assert "return 7" in page.text_content("#position")
    assert "onerror" in page.locator("#machines .active").text_content()

    page.locator("#steps li").nth(1).click()
    page.keyboard.press("ArrowUp")
    assert read_variables() == {name: str(value) for name, value in trace.start.items()}
    assert not page.locator("img").count()


def test_curves_end_at_optimum_and_page_fits_viewport(press, open_offline):
    page = open_offline(press)
    line = page.locator("line.optimum").bounding_box()
    dot = page.locator("g.series1 circle").last.bounding_box()
    middles = [box["y"] + box["height"] / 2 for box in (line, dot)]
    assert middles[0] == pytest.approx(middles[1], abs=1)
    for width in (1280, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_report_describes_given_policy(press, report, tmp_path):
    model = press.with_suffix(".use")
    umlrl.train(model, steps=1).save(tmp_path / "poor.policy")
    page = tmp_path / "page.html"
    page.write_bytes(press.read_bytes())
    report(model, page, "--steps", "1", "--seeds", "1", "--policy", tmp_path / "poor.policy")
    assert "knows 1 state. It reaches 0.00%" in read_text(page, "//section[@id='policy']")


def test_report_describes_controller_by_default(report, tmp_path):
    model, page = TESTS / "cases/safety/overload.use", tmp_path / "page.html"
    assert report(model, page, "--steps", "100").exit_code == 0
    exact = umlrl.verify(model).controller
    policy = build_episode_policy(build_decision_table(load_plant(model)))
    assert umlrl.evaluate(policy).steps.mean == pytest.approx(exact.steps, rel=0.05)
    assert umlrl.solve(model).mean_value_of(policy) < umlrl.solve(model).mean_value
    assert "about the controller" in read_text(page, "//section[@id='policy']")
    assert f"{exact.steps:.3f}" in read_text(page, "//section[@id='verification']")


def test_episode_ends_where_the_controller_stops_a_plant_that_cannot_wait(
    report, model_file, tmp_path
):
    model = """@Task(idle="false", start="instance") model Drift
    class Boat attributes @Range(min="0", max="3") offset : Integer init: 1
    operations steer() pre: offset < 3 post: offset = offset@pre + 1 end
    constraints context Boat @Goal() inv Moored: offset = 0"""
    assert report(model_file(model), tmp_path / "page.html").exit_code == 0
    text = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall(r'"ending": ?"(\w+)"', text) == ["stopped"]
    assert "the first valid action was taken" not in text


def test_horizon_report_has_statistics_but_no_success_rate(report, tmp_path):
    model, page = TESTS / "runtime/agents/models/boiler.use", tmp_path / "page.html"
    assert report(model, page, "--steps", "100").exit_code == 0
    for section in ("policy", "verification"):
        text = read_text(page, f"//section[@id='{section}']")
        assert all(phrase in text for phrase in ("Time violated", "mean time", "Drum::vent"))
        assert "Success" not in text
    assert "unbounded" in text


def test_report_describes_deep_policy(report, tmp_path):
    stored, page = TESTS / "stored", tmp_path / "page.html"
    report(stored / "tank.use", page, "--steps", "100", "--policy", stored / "deep.policy")
    text = " ".join(read_text(page, "//section[@id='policy']").split())
    assert "that was given. It reaches 100.00% of the optimal value." in text
    assert "tank.fill()" in text


def test_unsolvable_model_gets_partial_report(models, report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = tmp_path / "page.html"
    assert report(models / "cartpole/cartpole.use", page, "--steps", "2000").exit_code == 0
    assert list(tmp_path.iterdir()) == [page]
    assert "no optimum is known" in read_text(page, "//section[@id='learning']")
    assert "after 2,000 steps" in read_text(page, "//section[@id='policy']")
    assert "was not verified" in read_text(page, "//section[@id='verification']")


@pytest.mark.parametrize("name", ["index.html", "notes.txt"])
def test_report_does_not_overwrite_other_files(press, report, tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = report(press.with_suffix(".use"), tmp_path / name)
    assert (result.exit_code, (tmp_path / name).read_text()) == (1, "mine")
    assert "Cannot overwrite" in result.stderr
