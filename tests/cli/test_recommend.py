import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likely


@pytest.fixture
def run(likely_command):
    return lambda line, **options: likely_command("recommend", *line.split(), **options)


@pytest.fixture
def saved(camps, tmp_path):
    items = camps.select(pl.col("item").unique().sort()).with_columns(title="The " + pl.col("item"))
    model = likely.Recommender().fit(camps.to_pandas(), items.with_columns(in_stock=True))
    model.save(tmp_path / "m.likely")
    return model.set_output("polars")


def table(done):
    assert done.returncode == 0, done.stderr
    return pl.read_csv(io.StringIO(done.stdout))


def test_fit_reads_a_pipe_once_says_how_good_it_is_and_saves_everything(run, camps, tmp_path):
    done = run("fit - -o m.likely", input=camps.write_csv() + "u0,a0,\n")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.count("blank rating") == 1
    assert "better than each item's mean" in done.stderr
    unrated = pl.DataFrame({"user": ["u0"], "item": ["a0"]})
    with pytest.warns(likely.LikelyWarning, match="blank rating"):
        expected = likely.Recommender().fit(pl.concat([camps, unrated], how="diagonal")).recommend()
    assert_frame_equal(likely.load(tmp_path / "m.likely").recommend(), expected)
    done = run("fit - -o m.likely --no-evaluate --report r.html", input=camps.write_csv())
    assert "Tested" not in done.stderr
    assert "320 ratings" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_commands_give_the_answers_of_python(run, saved, camps):
    assert_frame_equal(table(run("top m.likely --all --exclude b0")), saved.recommend(exclude="b0"))
    visitor = saved.recommend_for({"a1": 5, "a2": 5, "b1": 1}, n=3)
    assert_frame_equal(table(run("top m.likely --rated a1=5 a2 --rated b1=1 -n 3")), visitor)
    assert_frame_equal(table(run("similar m.likely a0")), saved.similar_items("a0"))
    assert_frame_equal(
        table(run("predict m.likely -", input=camps.write_csv())), saved.annotate(camps)
    )
    assert table(run("evaluate m.likely -", input="user,item,rating\nu0,a0,5\n"))["ndcg"][0] == 1


def test_update_saves_events_and_stock_in_place(run, saved, tmp_path):
    (tmp_path / "stock.csv").write_text("item,in_stock\nb1,false\n")
    assert (
        run("update m.likely - --items stock.csv", input="user,item,rating\nu0,a0,5\n").returncode
        == 0
    )
    lists = table(run("top m.likely --user u0 --user u1 --where in_stock"))
    assert lists.select("user", "item").rows() == [("u0", "b0"), ("u1", "a1")]


def test_a_shops_options_have_the_names_of_pythons(run, demo, tmp_path):
    done = run(
        f"fit {demo}/orders.csv --items {demo}/items.csv --fees SHIP --no-evaluate -o m.likely"
    )
    assert "invoice as the order" in done.stderr
    shop = likely.load(tmp_path / "m.likely")
    for line, expected in {
        "--user 007 --repeat only": shop.recommend("007", repeat="only"),
        "--repeat=only --user 007": shop.recommend("007", repeat="only"),
        "--repeat --user 007": shop.recommend("007", repeat=True),
        "--user 007 --cart 0451 0977": shop.recommend("007", cart=["0451", "0977"]),
        "--cart 0451 0977": shop.recommend_for(["0451", "0977"]),
        "--user 007 --at-most category=2": shop.recommend("007", at_most={"category": 2}),
        "--all --new-share 0.2": shop.recommend(new_share=0.2),
    }.items():
        lists = pl.read_csv(run(f"top m.likely {line}").stdout.encode(), infer_schema=False)
        assert_frame_equal(lists["item", "why"], expected["item", "why"])
    assert run("forget m.likely --user 007 --item 0451").returncode == 0
    left = likely.load(tmp_path / "m.likely")
    assert set(shop.user_ids_) - set(left.user_ids_) == {"007"}
    assert set(shop.item_ids_) - set(left.item_ids_) == {"0451"}


def test_kinds_of_event_are_named_on_the_command_line(run):
    rows = "user,item,what\n" + "".join(f"{k},{k % 5},{'abc'[k % 3]}\n" for k in range(30))
    done = run("fit - -o m.likely --event what --goal a --negative c --no-evaluate", input=rows)
    assert "a (10) as the goal; b (10) as a sign of interest; c (10) as against" in done.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("top m.likely", "--user ID"),
        ("top m.likely --all --at-most title", "COLUMN=N"),
        ("forget m.likely", "Say what to forget"),
        ("similar m.likely zz", "no item zz"),
        ("fit no.csv", "no.csv"),
    ],
)
def test_bad_input_is_one_message_and_leaves_the_output_whole(run, saved, tmp_path, line, cause):
    (tmp_path / "out.csv").write_text("old")
    done = run(f"{line} -o out.csv")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
    assert (tmp_path / "out.csv").read_text() == "old"


def test_fit_says_that_an_option_has_no_effect(run, camps):
    done = run("fit - -o m.likely --model popular --factors 8", input=camps.write_csv())
    assert done.returncode == 0 and done.stderr.count("has no use for --factors") == 1
