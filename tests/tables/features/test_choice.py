"""Which columns become features: by default, by the options, and after a previous result."""

import json

import numpy as np
import pandas as pd
import pytest

from daskcluster import fit_table, load_model
from daskcluster.errors import InputError
from daskcluster.tables.features.choice import choose_features
from daskcluster.tables.features.defaults import describable
from daskcluster.tables.features.options import FeatureOptions
from daskcluster.tables.names import earlier_labels, names_an_identifier, select_columns
from daskcluster.tables.sources.table import open_table


@pytest.fixture
def shoppers():
    random = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "id": random.permutation(300),
            "MntWine": random.lognormal(3, 1.5, 300).round(2),
            "MntFish": random.uniform(0, 90, 300).round(2),
            "age": random.integers(18, 80, 300),
            "region": random.choice([10, 20, 70], 300),
            "plan": random.choice(["basic", "plus", "pro"], 300),
            "member": random.choice(["Yes", "No"], 300, p=[0.1, 0.9]),
        }
    )


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({}, "MntWine MntFish age region"),
        ({"include": "plan,id"}, "id MntWine MntFish age region plan"),
        ({"columns": "age,mnt*"}, "age MntWine MntFish"),
        ({"exclude": "Mnt*", "include": "member"}, "age region member"),
        ({"columns": "*", "exclude": "id", "weight_column": "age"}, "MntWine MntFish region plan member"),
        ({"ordinal": "plan=basic<plus<pro", "exclude": "region"}, "MntWine MntFish age plan"),
        ({"columns": "age", "categorical": "region"}, "age region"),
        ({"columns": "region", "categorical": "*e*"}, "region"),
    ],
)
def test_options_choose_columns(options, columns, shoppers, save, load):
    assert load(save(shoppers), **options).features.columns == columns.split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": "Zz*"}, "pattern 'Zz\\*', which fits no column"),
        ({"importance": "plan=2"}, "'plan', which is no feature"),
        ({"importance": "age=0"}, "factors above 0"),
        ({"importance": "age"}, "factors above 0"),
        ({"ordinal": "plan=basic"}, "two or more different words"),
        ({"ordinal": "plan=N/A<basic<plus<pro"}, "'N/A' in the order of 'plan'"),
        ({"ordinal": "plan=basic<pro"}, "'plan' holds 'plus'.*no place"),
        ({"ordinal": "plan=basic<plus<pro", "categorical": "plan"}, "more than one of"),
        ({"coordinates": "age"}, "two columns"),
        ({"coordinates": "MntWine,age"}, "'MntWine' holds .* between -90 and 90"),
        ({"coordinates": "age,region", "exclude": "age"}, "use both, or neither"),
        ({"na_values": "agee=999"}, "Did you mean 'age'"),
    ],
)
def test_wrong_options_are_explained(options, message, shoppers, save, load):
    with pytest.raises(InputError, match=message):
        load(save(shoppers), **options)


def test_an_option_has_one_form_however_it_is_given():
    typed = FeatureOptions(ordinal="a=<18<18-64<65+,b=x<y", importance="a=2,b=.5", na_values="a=9,a=99")
    given = FeatureOptions(
        ordinal={"a": ["<18", "18-64", "65+"], "b": "x<y"},
        importance={"a": 2, "b": 0.5},
        na_values={"a": [9, 99]},
    )
    assert typed == given == FeatureOptions(**json.loads(json.dumps(vars(typed))))


def test_only_a_star_makes_a_pattern():
    names = ["w*h", "width", "size [cm]?", "size c!"]
    assert select_columns(["w*h", "size [cm]?*"], names, "") == ["w*h", "size [cm]?"]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("x cluster distance cluster_2 distance_2", "cluster distance cluster_2 distance_2"),
        ("distance x cluster distance_2", "cluster distance_2"),
        ("cluster distance cluster_name outlier x", "cluster distance cluster_name outlier"),
        ("distance distance_2 x cluster", "cluster distance_2"),
        ("probability x cluster distance", "cluster distance"),
        ("distance probability x", ""),
    ],
)
def test_earlier_labels_are_told_from_measurements(names, labels, save, load):
    assert earlier_labels(names.split()) == set(labels.split())
    loaded = load(save(dict.fromkeys(names.split(), (0.5, 2.5, 7.25))))
    assert set(loaded.features.left_out) == set(labels.split())


def test_codes_are_no_measurements(save, load):
    loaded = load(save("StoreCode,Ward code,x\n512,31,1.5\n77A,9,2\n903,44,7\n"))
    assert loaded.features.left_out == dict.fromkeys(["StoreCode", "Ward code"], "an identifier")
    assert not names_an_identifier("lines of code", whole_numbers=True)


def test_the_clock_is_no_row_number(save, load):
    rows = np.arange(240)
    loaded = load(save({"h": rows % 24, "minute": rows % 45, "n": rows % 120 + 1}))
    assert loaded.features.columns == ["h", "minute"]


def test_folder_keys_are_features_only_when_named(people, save, load):
    for month in (3, 4, 9):
        folder = save(people, f"in/month={month}/part.csv").parent.parent
    assert "month" in load(folder).features.left_out
    assert "month" in load(folder, include="month").features.columns


@pytest.mark.parametrize("flag", [("No", "Yes"), (0, 1), (False, True)])
def test_a_table_of_categories_needs_no_option(flag, shoppers, save, load, small_parts):
    frame = shoppers[["plan"]].assign(
        member=np.array(flag)[(shoppers.member == "Yes") * 1],
        name=[f"shopper {row}" for row in range(300)],
        since="2026-03-01",
    )
    assert load(save(frame)).features.names == ["plan=basic", "plan=plus", "plan=pro", "member"]
    assert load(save(frame), ordinal="plan=basic<plus<pro").features.names == ["plan", "member"]


def test_what_can_describe_clusters(shoppers, save, load):
    loaded = load(save(shoppers.assign(cluster=1, distance=0.5, zip=12345)), columns="Mnt*")
    assert describable(loaded.table, loaded.features) == ["age", "region", "plan", "member"]


def follow(path, previous, **options):
    return choose_features(open_table([path]), FeatureOptions(**options), previous)


def test_following_keeps_each_columns_treatment(shoppers, save, load):
    before = load(save(shoppers), include="member", categorical="region").features
    # Taken afresh, the first column would lose its compression, and the second would gain one.
    later = shoppers.assign(MntWine=shoppers.MntFish, MntFish=shoppers.MntWine, new=shoppers.age * 2.5)
    after = follow(save(later, "later.csv"), before).features
    assert [(f.column, f.kind, f.scaling) for f in after.used] == [
        (f.column, f.kind, f.scaling) for f in before.used
    ]
    assert after.used[0].knee == before.used[0].knee > 0
    assert after.used[1].mean[0] == pytest.approx(later.MntFish.mean())
    changed = follow(save(later, "later.csv"), before, scale="robust", include="new", exclude="age").features
    assert changed.columns == ["MntWine", "MntFish", "region", "member", "new"]
    assert (changed.used[0].scaling, changed.used[0].knee) == ("robust", 0)


def test_following_standard_scaling_stays_with_it(shoppers, save):
    path = save(shoppers)
    before = choose_features(open_table([path]), default_scale="standard").features
    assert {each.scaling for each in follow(path, before, include="member").features.used} == {"standard"}


@pytest.mark.parametrize("name", ["later.csv", "later.parquet"])
def test_a_column_that_has_emptied_is_filled_as_before(name, shoppers, save, load):
    before = load(save(shoppers), include="plan").features
    data = follow(save(shoppers.assign(MntWine=None, plan=None), name), before)
    assert data.features.used == before.used
    assert (data.missing["MntWine"], data.missing["plan"], data.n_fitted) == (300, 300, 300)


def test_a_result_passes_its_feature_options_on(shoppers, tmp_path):
    options = {
        "ordinal": {"plan": ["basic", "plus", "pro"]},
        "importance": {"Mnt*": 2},
        "na_values": {"age": 18},
    }
    first = fit_table(shoppers, n_clusters=3, categorical="region", include="member", **options)
    first.save(tmp_path / "first")
    assert load_model(tmp_path / "first").features == first.model.features
    second = fit_table(shoppers, previous=tmp_path / "first")
    assert second.model.features.used == first.model.features.used
    assert second.labels.equals(first.labels)
