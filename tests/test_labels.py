"""Labels that would give a wrong score with exit 0."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import landsat_bench
from landsat_bench.domain.label_cells import read_one_label, read_several_labels
from support import changed, cover, demo_config, mixed, samples_for, write_config


def table(cells, column="label", count=200):
    """Far apart, and with each cell in both splits."""
    return pd.DataFrame(
        {
            "id": np.arange(count),
            "lon": np.arange(count) / 10,
            "lat": 40,
            "time": "2019-06-15",
            column: np.resize(np.array(cells, object), count),
            "split": np.repeat(["train", "test"], count // 2),
        }
    )


def last_rows(frame, count, cell):
    frame.iloc[-count:, 4] = cell
    return frame


RANDOM = np.random.default_rng(0)
REFUSED = {
    "unseen": (last_rows(table(["corn", "water"]), 2, "maize"), "2 of 100 `test` samples"),
    "renamed": (
        last_rows(
            table(["corn", "water", "mire"]), 100, np.resize(["maize", "water", "mire"], 100)
        ),
        "'maize'. The nearest train class is 'corn'",
    ),
    "misspelt": (last_rows(table(["corn", "forest"]), 5, "forrest"), "class is 'forest'"),
    "unseen among several": (last_rows(table(["a;b", "a"], "labels"), 5, "a;c"), "lacks"),
    "no test labels": (last_rows(table(["a;b", "a"], "labels"), 100, ""), "`test` split has a"),
    "one set of labels": (table(["a;b"], "labels"), "has the same labels"),
    **{
        f"flags {cells[0]}": (table(cells, "labels"), "`corn;forest`")
        for cells in (
            ["[0, 1, 0, 1]", "[1, 1, 0, 0]"],
            ["[0, 1]", "[1, 0]"],
            ["[0 1 0]", "[1 0 0]"],
            ["0;1;0", "1;0;0", ""],
            ["[0.0, 1.0, 1.0]", "[1.0, 0.0, 0.0]"],
            ["[True, False]", "[False, True]"],
            ["0101", "1100"],
        )
    },
    "flags as one label": (table(["[0, 1, 1]", "[1, 0, 0]"]), "Name the column `labels`"),
    "nan": (table(["a", "b", "nan"]), "stands for no value"),
    "nan among several": (table(["a;b", "a", "NaN"], "labels"), "stands for no value"),
    "NA among numbers": (table(["1", "2", "NA"]), "stands for no value"),
    "a spreadsheet's error": (table(["a", "b", "#N/A"]), "stands for no value"),
    "only invisible": (table(["a", "b", "\u200b"]), "is empty"),
    "a zero-width space for a space": (table(["sweet corn", "sweet\u200bcorn"]), "one way"),
    "underscore": (table(["sweet corn", "sweet_corn"]), "one way"),
    "leading zero": (table(["1", "01", "2"]), "one way"),
    "comma beside semicolon": (table(["a;b", "a,b", "a"], "labels"), "Separate the labels"),
    "bar beside semicolon": (table(["a;b", "a|c", "a"], "labels"), "Separate the labels"),
    "comma in one label": (table(["a", "b", "a, b"]), "list of other classes"),
    "fractions": (table(RANDOM.random(200).round(3)), "continuous"),
    "few fractions": (table(RANDOM.random(12).round(3), count=12), "continuous"),
    "heights": (table(RANDOM.integers(3000, size=200)), "continuous"),
    "percent": (table(np.arange(101), count=1010), "continuous"),
    "past the limit": (table(RANDOM.random(5000), count=5000), "continuous"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_before_any_download(name, serve, cli, tmp_path):
    frame, message = REFUSED[name]
    frame.to_csv(tmp_path / "a.csv", index=False)
    server, dataset = serve(tmp_path), {"name": "a", "samples": "a.csv", "chip_size": 22}
    config = write_config(tmp_path, catalog=server.url, datasets=[dataset])
    assert message in cli("run", config, code=2).err
    assert not server.requests


def test_flags_in_a_parquet_list(cli, tmp_path):
    frame = table(["x"], "labels").assign(labels=[[0, 1, 0], [1, 0, 1]] * 100)
    frame.to_parquet(tmp_path / "a.parquet")
    config = write_config(
        tmp_path, datasets=[{"name": "a", "samples": "a.parquet", "chip_size": 8}]
    )
    assert "is a flag for each class" in cli("prepare", config, code=2).err


def test_real_continuous_labels(data, cli, tmp_path):
    dataset = {"name": "a", "samples": data / "illinois/samples-corn-percent.csv", "chip_size": 22}
    assert "continuous" in cli("prepare", write_config(tmp_path, datasets=[dataset]), code=2).err


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (
            ["sweet corn", "sweet\u00a0corn", "sweet  corn\u200b", "\ufeffsweet corn"],
            ["sweet corn"],
        ),
        (["1.0", "1", "2.0"], ["1", "2.0"]),
        (["NA", "None", "Nan", "EU"], None),
        (["-1", "1", "1-1", "11", "1 1", "1.1", "A", "A-", "<-5", "<5"], None),
        (["Beaches, dunes, sands", "dunes"], None),
        (["[0,10]", "(10,20]"], None),
        (list(map(str, range(500))), None),
    ],
)
def test_what_was_meant(cells, classes):
    found = {name for names in read_one_label(cells).values() for name in names}
    assert found == set(classes or cells)


def test_lists_of_class_numbers_are_not_flags():
    found = read_several_labels(["[0]", "[0, 1]", "[1]", "[]"])
    assert list(found.values()) == [["0"], ["0", "1"], ["1"], []]


def test_one_unseen_row_in_a_hundred_and_nan_without_a_split_pass(tmp_path):
    frame = last_rows(table(["corn", "water"]), 1, "maize")
    frame.loc[0, ["label", "split"]] = "nan", ""
    frame.to_csv(tmp_path / "a.csv", index=False)
    samples = samples_for({"name": "a", "samples": "a.csv", "chip_size": 22}, tmp_path)
    assert samples["labels"].str.len().value_counts().to_dict() == {1: 199, 0: 1}


@pytest.mark.parametrize("dataset", [cover, mixed])
def test_a_class_that_no_scored_row_has_changes_no_score(dataset, archive, tmp_path):
    config = demo_config(tmp_path, archive, datasets=[dataset(archive)])
    before = landsat_bench.run(config, out=tmp_path / "before")
    frame = pd.read_csv(dataset(archive)["samples"])
    far = frame[frame["split"] == "val"].iloc[0].to_list()[1:4]
    frame.loc[len(frame)] = ["new", *far, None, "aaa"]
    frame.loc[len(frame)] = ["newer", *far, "val", "bbb"]
    frame.to_csv(tmp_path / "more.csv", index=False)
    more = dataset(archive, samples="more.csv")
    after = landsat_bench.run(changed(config, datasets=[more]), out=tmp_path / "after")
    pd.testing.assert_frame_equal(after, before)
    assert len({(tmp_path / out / "per-class.csv").read_text() for out in ("before", "after")}) == 1
    assert landsat_bench.load_chips(tmp_path / "store", more["name"])["labels"]["new"] == ["aaa"]


def test_the_prior_is_scored_on_the_classes_that_are_used(archive, tmp_path):
    frame = pd.read_csv(archive / "mixed.csv")
    frame.loc[frame["split"] == "val", "labels"] = "only here"
    frame.to_csv(tmp_path / "a.csv", index=False)
    results = landsat_bench.run(
        demo_config(tmp_path, archive, datasets=[mixed(archive, samples="a.csv")])
    )
    truth = frame["labels"].str.get_dummies(";").drop(columns="only here")
    train, test = (truth[frame["split"] == split] for split in ("train", "test"))
    prior = results.query("backbone == 'label-prior' and metric == 'map_macro'")["value"]
    expected = average_precision_score(test, np.tile(train.mean(), (len(test), 1)))
    assert prior.to_list() == pytest.approx([expected] * 2)


def test_a_class_whose_train_chips_are_all_missing(archive, cli, tmp_path):
    frame = pd.read_csv(archive / "cover.csv")
    name = frame["label"].mode()[0]
    frame.loc[(frame["label"] == name) & (frame["split"] == "train"), "lat"] -= 10
    frame.to_csv(tmp_path / "a.csv", index=False)
    config = demo_config(
        tmp_path, archive, datasets=[cover(archive, samples="a.csv")], max_missing=1
    )
    error = cli("run", config, code=2).err
    assert "without its missing samples" in error
    assert repr(name) in error


@pytest.mark.parametrize(
    ("message", "train", "test"),
    [
        ("The nearest train class is 'corn'", ["corn", "oak"] * 2, ["maize", "oak"] * 2),
        ("a class that `train` lacks", [0, 1, 0, 1], [0, 1, 2, 2]),
        ("a class that `train` lacks", [[1, 0, 0], [0, 1, 0]] * 2, [[0, 0, 1]] * 4),
        ("`test` split has a label", [[1, 0], [0, 1]] * 2, [[0, 0]] * 4),
        ("stands for no value", ["a", "b", "a", "nan"], ["a", "b"] * 2),
        ("one way", ["a", "b", "A", "b"], ["a", "b"] * 2),
        ("none may be NaN", [0, 1, 0, np.nan], [0.0, 1] * 2),
        ("continuous", [0.1, 0.2, 0.3, 0.4], [0.1] * 4),
    ],
)
def test_score_has_the_same_rules(message, train, test, cli, tmp_path):
    np.savez(tmp_path / "a.npz", x_train=np.eye(4), y_train=train, x_test=np.eye(4), y_test=test)
    assert message in cli("score", tmp_path / "a.npz", "--out", tmp_path / "out", code=2).err


def test_exported_ids_and_file_names_survive_and_formulas_stay_harmless(local, cli, tmp_path):
    plain = ["-88.00_40.1", "+40.1_-88.0", "-88.0_+40.1", "-1e-5", "-north", "@home", "-"]
    formulas = ["=1+1", "+1+1", "-2+3+cmd|' /C calc'!A0", "@SUM(A1)", "-A1", "+SUM(1,2)"]
    frame = pd.read_csv(tmp_path / "samples.csv", dtype=str)
    frame.loc[: len(plain + formulas) - 1, "id"] = plain + formulas
    frame.to_csv(tmp_path / "samples.csv", index=False)
    cli("export", local, "--dataset", "points", "--out", tmp_path / "out")
    exported = pd.read_csv(tmp_path / "out/samples.csv", dtype=str)
    assert set(plain) | {f"'{formula}" for formula in formulas} <= set(exported["id"])
    assert set(exported["file"]) == {path.name for path in (tmp_path / "out").glob("*.tif")}
    assert "-88.00_40.1.tif" in set(exported["file"])
