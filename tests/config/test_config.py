from pathlib import Path

import pytest

from cube_ray.config import load_study, to_yaml
from cube_ray.errors import InputError
from tests.config import manual

CONFIGS = Path(__file__).parents[2] / "configs"
MINIMAL = "datasets: {mine: {recordings: eeg, images: 's3://bucket/images/'}}\n"


@pytest.fixture
def load(tmp_path):
    def load(text="", *overrides):
        (tmp_path / "pilot.yaml").write_text(MINIMAL + text)
        return load_study(tmp_path / "pilot.yaml", overrides)

    return load


def test_what_is_left_out_takes_the_papers_value(load):
    study, paper = load(), load_study(CONFIGS / "paper.yaml")
    assert study.encoders == paper.encoders
    assert study.headline_pair == paper.headline_pair == ("RN50", "coca_ViT-L-14")
    assert (study.training.epochs, study.training.batch_size) == (50, 1024)
    assert (study.segmentation.model, study.segmentation.points_per_side) == ("vit_h", 64)
    assert (study.segmentation.precision, study.segmentation.fill) == ("float32", "mean")


def test_released_takes_the_released_codes_choices():
    study = load_study(CONFIGS / "released.yaml")
    assert "joined" in study.variants
    assert study.segmentation.fill == "median"
    assert (study.training.projector, study.training.patience) == ((512, 256), 5)


def test_paths_start_at_the_file_and_those_of_overrides_where_we_stand(load, tmp_path):
    study = load("", "store=elsewhere")
    assert study.datasets["mine"].recordings == str(tmp_path / "eeg")
    assert study.datasets["mine"].images == "s3://bucket/images"
    assert study.store == str(Path.cwd() / "elsewhere")


def test_numbers_mean_what_they_say(load):
    study = load(
        "training: {learning_rate: 1e-3}\nseeds: [010]", "training.epochs=7", "encoders=RN50"
    )
    assert (study.training.learning_rate, study.training.epochs, study.seeds) == (0.001, 7, (10,))
    assert study.encoder_names == ("RN50",)


def test_the_resolved_config_loads_again(load, tmp_path):
    study = load("encoders: [RN50, 'RN50:cc12m', {architecture: RN101, checkpoint: mine.pt}]")
    assert study.encoder_names == ("RN50", "RN50.cc12m", "RN101")
    (tmp_path / "resolved.yaml").write_text(to_yaml(study))
    assert load_study(tmp_path / "resolved.yaml") == study


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training: {epoch: 3}", "training: unknown setting `epoch`; did you mean `epochs`"),
        ("variants: [color]", "variants.0: `color` is not a choice; did you mean `colour`"),
        ("encoders: [rn50]", "did you mean `RN50`"),
        ("training: {epochs: 0}", "training.epochs: should be greater than or equal to 1"),
        ("training: {epochs: true}", "training.epochs"),
        ("training: {learning_rate: .nan}", "training.learning_rate"),
        ("segmentation: {input_size: 500}", "segmentation.input_size"),
        ("seeds: [1, 1]", "listed twice"),
        ("training: {learning_rate: true}", "training.learning_rate"),
        ("time: {width: 100}", "time.width"),
        ("seeds: []", "empty"),
        ("seeds: [0]\nseeds: [1]", "line 3 .* duplicate key"),
        ("name: ../up", "cannot name a folder"),
        ("store: ftp://host/folder", "neither a path nor"),
        ("encoders: [RN50]\nheadline: {encoder: RN101}", "not in `encoders`"),
        ("training: {projector_weight: 0}", "needs the projector"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_the_manual_is_current():
    assert manual.PAGE.read_text() == manual.render()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("training: {epochs: '30'}", "training.epochs: `30` is read as text"),
        ("fetch: yes", "write true or false"),
        ("name:", "name: it is empty"),
        ("name:\N{NO-BREAK SPACE}pilot\nseeds: [0]", "It has no-break spaces"),
        ("training:\n\tepochs: 30", "It has tabs"),
    ],
)
def test_a_fault_that_is_hard_to_see_is_named(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)
