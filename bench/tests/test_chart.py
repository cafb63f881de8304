from bench import chart, run


def test_the_chart_shows_the_table():
    assert (chart.DOCS / "performance.svg").read_text() == chart.chart()


def test_the_table_has_every_workload():
    ratios = chart.read_ratios((chart.DOCS / "performance.md").read_text())
    assert [name for name, _, _ in ratios] == list(run.WORKLOADS)
