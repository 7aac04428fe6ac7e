from dataclasses import replace
from html.parser import HTMLParser

from hotloop.experiment.report.page import render

TIMES = "\N{MULTIPLICATION SIGN}"


class Page(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.tags, self.links, self.words = [], [], []
        self.feed(render(run))
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.words += data.split()


def test_a_small_run_with_failures_says_so(make_run):
    page = Page(make_run({"a": (64, 32, 8, 1), "b": (8, 4, 2, None), "c": (4, None, 2, 1)}))
    assert "This is a small run: 3 kernels" in page.text
    assert f"4.00{TIMES} hotloop over auto_optimize" in page.text  # 32, 1/2 and 4
    assert "hotloop has no result for 1 kernel (b)" in page.text
    assert "auto_optimize failed on 1 kernel (c)" in page.text
    assert "Tiled a" in page.text and "Tuning failed (crash): b broke" in page.text
    assert "dataset rows 37 30 0 7" in page.text
    assert "After fine-tuning here 25% 0.81 0.93" in page.text
    assert "no BLAS" not in page.text
    assert page.tags.count("svg") == 6
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_a_full_run_without_blas_says_only_that(make_run):
    run = make_run({f"k{number}": (8, 4, 2, 1) for number in range(20)}, rows=6000)
    page = Page(
        replace(run, comparison=run.comparison.assign(blas="none"), dataset=run.dataset.assign(blas="none"))
    )
    assert "There was no BLAS" in page.text
    assert "small run" not in page.text


def test_names_stay_text_in_tables_and_plots(make_run):
    name = '<script>alert("é")</script>$\\frac{$&'
    page = Page(make_run({name: (8, 4, 2, 1), name + "2": (8, 4, 2, None)}))
    assert "script" not in page.tags
    assert page.words.count(name) >= 4


def test_a_run_in_which_nothing_worked_still_has_a_page(make_run):
    run = make_run({"a": (None,) * 4})
    splits = dict.fromkeys(run.metrics["splits"], run.metrics["splits"]["train"])
    page = Page(replace(run, metrics=run.metrics | {"splits": splits}, predictions=run.predictions.iloc[:0]))
    assert "There are no metrics" in page.text
    assert "nan" not in page.words


def test_the_same_run_gives_the_same_page(make_run):
    assert render(make_run({"a": (8, 4, 2, 1)})) == render(make_run({"a": (8, 4, 2, 1)}))


def test_a_busy_machine_is_named_at_the_top(make_run):
    assert "machine was busy" not in render(make_run({"quiet": (4, 2, 3, 1)}))
    assert "busy</strong> while crowded ran" in render(
        make_run({"quiet": (4, 2, 3, 1), "crowded": (4, 2, 3, 1)})
    )
