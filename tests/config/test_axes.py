"""Recipes, axes and searches, as they are read."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cube_ray.config import Study, load_study, to_yaml
from cube_ray.errors import InputError

CONFIGS = Path(__file__).parents[2] / "configs"
BASE = {"name": "a", "store": "/s", "datasets": {"d": {"recordings": "/r", "images": "/i"}}}


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        start = "datasets: {d: {recordings: r, images: i}}\nencoders: [RN50]\n"
        (tmp_path / "study.yaml").write_text(start + text)
        return load_study(tmp_path / "study.yaml", overrides)

    return read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("decoder: {kind: ridge}\ntarget: {kind: blur_mix}", "no gradient"),
        ("decoder: {kind: ridge}\nvariants: [image2]", "not random"),
        ("decoder: ridge", "write `{kind: ridge}`"),
        ("decoder: {kind: ridge, options: {alpha: 1}}", "in `options`, unknown setting `alpha`"),
        ("decoder: {kind: rige}", "did you mean `ridge`"),
        ("decoder: {options: {width: 3}}", "takes no `options`"),
        ("decoder: {kind: spatial_filters, options: {filter: 3}}", "did you mean `filters`"),
        ("target: {kind: patch_mean}", "needs a `target.layer`"),
        ("target: {kind: patch_mean, layer: 5}", "RN50 has layers 1 to 4"),
        ("target: {kind: patch_mean, layer: 0}", "target.layer: should be greater"),
        ("target: {kind: patch_mean, layer: {RN5: 1}}", "did you mean `RN50`"),
        ("target: {layer: 2}", "no effect on `embedding`"),
        ("target: {kind: blur_mix, blurs: [1, 4]}", "kernels are odd"),
        ("target: {kind: patch_grid}\naxes: {target.layer: [4, 5]}", "with target.layer = 5: "),
        ("axes: {training.epocs: [1, 2]}", "did you mean `epochs`"),
        ("axes: {training.epochs: [1, 1]}", "lists a value twice"),
        ("axes: {training.epochs: 3}", "give a list"),
        ("axes: {datasets.e.window: [[0, 1]]}", "no data set is called `e`"),
        ("axes: {datasets.d.split_seed: [0, 1]}", "cannot vary"),
        ("axes: {window: {a: {training.epochs: 1}}}", "column `window` already"),
        ("axes: {training.epochs: [1], x: {a: {training: {epochs: 2}}}}", "both set"),
        (f"axes: {{training.epochs: {list(range(1, 502))}}}", "limit is 500"),
        ("search: {}\naxes: {training.epochs: [1, 2]}", "choose_epoch: false"),
        (
            "search: {space: {training.dropout: [0, .1]}}\naxes: {x: {a: {training.dropout: .5}}}",
            "both along the axis `x` and chosen",
        ),
        ("decoder: {kind: ridge}\naxes: {training.epochs: [1, 2]}", "no effect on `ridge`"),
        ("decoder: {kind: 'a:B'}\nsearch: {space: {training.dropout: [0, .1]}}", "no effect"),
        ("search: {space: {seeds: [[1]]}}", "not `seeds`"),
        ("search: {space: {training.dropout: {low: 0, high: 1}}}", "dropout: should be less"),
        ("search: {space: {training.dropout: {low: 0, high: .5, log: true}}}", "above 0"),
        (
            "search: {space: {decoder.kind: [mlp, ridge], target.kind: [embedding, blur_mix]}}",
            "ridge",
        ),
    ],
)
def test_nonsense_is_refused_as_the_config_is_read(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_each_decoder_has_its_own_schedule_unless_one_is_given(read, tmp_path):
    text = "decoder: {kind: spatial_filters}\ntraining: {weight_decay: 0}\n"
    study = read(text + "axes: {decoder.kind: [spatial_filters, mlp]}")
    (tmp_path / "again.yaml").write_text(to_yaml(study))
    for each in (study, load_study(tmp_path / "again.yaml")):
        schedules = [arm.study.training for arm in each.arms]
        found = [(s.epochs, s.learning_rate, s.logit_scale, s.weight_decay) for s in schedules]
        assert found == [(150, 1e-3, 1, 0), (50, 1e-4, None, 0)]


def test_meg_has_its_own_filters(read):
    study = read("decoder: {kind: spatial_filters, options: {width: 9}}")
    eeg, meg = (study.recipe(name).network.options for name in ("things-eeg2", "things-meg"))
    assert (eeg["filters"], eeg["batch_norm"], eeg["width"]) == (25, True, 9)
    assert (meg["filters"], meg["batch_norm"], meg["width"]) == (50, False, 9)


@given(*[st.lists(st.integers(2, 99), min_size=1, max_size=4, unique=True)] * 2)
def test_arms_are_every_combination_and_change_nothing_else(epochs, sizes):
    named = {f"s{size}": {"training": {"batch_size": size}} for size in sizes}
    axes = {"training.epochs": epochs, "size": named}
    study = Study.model_validate(BASE | {"training": {"dropout": 0.1}, "axes": axes})
    found = [
        (*dict(a.labels).values(), *a.study.training.model_dump(exclude_unset=True).items())
        for a in study.arms
    ]
    assert found == [
        (str(e), f"s{s}", ("epochs", e), ("batch_size", s), ("dropout", 0.1))
        for e in epochs
        for s in sizes
    ]


def test_set_reaches_an_axis_and_is_never_overruled_in_silence(read):
    text = "axes: {training.epochs: [1, 2]}"
    assert len(read(text, "axes.training.epochs=[1, 2, 3]").arms) == 3
    with pytest.raises(InputError, match="no effect"):
        read(text, "training.epochs=7")


def test_a_rate_between_whole_numbers_is_not_counted(read):
    ends = "{low: 2, high: 9}"
    space = read(f"search: {{space: {{training.weight_decay: {ends}, training.epochs: {ends}}}}}")
    assert [type(each.high) for each in space.search.space.values()] == [float, int]


def test_the_clusters_store_replaces_a_folder_alone(read, monkeypatch):
    monkeypatch.setenv("CUBE_RAY_STORE", "s3://cluster/store")
    assert read("").store == read("store: here").store == "s3://cluster/store"
    assert read("store: s3://mine").store == "s3://mine"
    assert read("", "store=/given").store == "/given"


@pytest.mark.parametrize("recipe", ["middle_layer", "blur_mix", "patch_grid"])
def test_the_comparison_holds_each_shipped_recipe_as_it_is(recipe):
    arms = {dict(a.labels)["recipe"]: a.study for a in load_study(CONFIGS / "compare.yaml").arms}
    alone, compared = load_study(CONFIGS / f"{recipe}.yaml"), arms[recipe]
    assert compared.recipe("things-eeg2") == alone.recipe("things-eeg2")
    assert (compared.encoders, compared.datasets) == (alone.encoders, alone.datasets)
    assert arms["CUBE"].headline_pair == load_study(CONFIGS / "paper.yaml").headline_pair
