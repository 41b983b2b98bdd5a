from metrics.reference import PAGE, every_family, page


def test_the_reference_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run: python tests/metrics/reference.py"


def test_every_metric_states_its_formula_and_when_it_is_undefined():
    assert all(metric.formula and metric.undefined for family in every_family() for metric in family)
