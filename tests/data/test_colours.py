import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import f1_score

from cube_ray.colours import COLOURS
from cube_ray.data.colour_labels import noise_ceiling
from cube_ray.data.colour_tables import read_colour_table
from tests.data.builders import TEST, TRAIN, look, refusal, save, write_release

HEADER = "image," + ",".join(COLOURS)
CLEAN = f"{HEADER}\na.jpg,0.5{',0' * 11},0.25\n"


def read(text):
    return read_colour_table(text.encode(), "labels.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("0.", "0,"),
        CLEAN.replace("0.5", "50%").replace(",", ", "),
        "\ufeffColour ratings\r\n\r\n" + CLEAN.replace("\n", "\r\n,,\r\n"),
        CLEAN.replace(HEADER, HEADER.upper().replace("GREY", "Gray")),
        f"notes,{','.join(COLOURS[::-1])},File name\nfine,0.25{',0' * 11},0.5,a.jpg",
    ],
)
def test_tables_as_people_save_them(text):
    assert read(text)["a.jpg"].shares.tolist() == [0.5, *[0] * 11, 0.25]


@pytest.mark.parametrize(
    ("cell", "share"),
    [("0.33", 1 / 3), ("0.333", 1 / 3), ("0.333333333", 1 / 3), ("0.327", 0.327), ("0.331", 0.331)],
)
def test_only_a_rounded_third_is_a_third(cell, share):
    assert read(CLEAN.replace("0.5", cell))["a.jpg"].shares[0] == share


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.5", "50"), "line 2 has `50` for red"),
        (CLEAN.replace("0.5", ""), "line 2 has `` for red"),
        (CLEAN.replace("0.5", "0,5"), "decimal commas"),
        (CLEAN.replace("purple", "purpel"), "no column for purple"),
        (CLEAN.replace("red", "gray"), "two columns for `grey`"),
        (CLEAN + CLEAN, "line 4 lists a.jpg again"),
        ("image,colour\na.jpg,gren", "did you mean `green`"),
        ("image,who,colour\na.jpg,1,red\na.jpg,1,blue", "no column `rater`"),
        ("image,rater,colour\na.jpg,n/a,red", "line 2 names no rater"),
        ("image,rater,colour,colour 2\na.jpg,1,red,blue\na.jpg,2,red,", "also has colours"),
        ("image,rater,colour,chosen\na.jpg,1,red,1\na.jpg,1,blue,0", "every line counts"),
        ("image,rater,colour\na.jpg,#REF!,red", "line 2 names no rater"),
        ("image,rater,colour\na.jpg,07,red\na.jpg,7.0,blue", "line 3: cannot tell whether"),
        ("image,rater,colour\na.jpg,Ann,red\na.jpg,ann,blue", "`Ann` and `ann`"),
        ("", "no header"),
    ],
)
def test_unclear_tables_are_refused(text, message):
    assert message in refusal(read, text)


@pytest.mark.parametrize("again", ["\uff11\uff10", "10\u200b", "\u00a010"])
def test_a_rater_is_the_same_however_their_name_is_encoded(again):
    label = read(f"image,rater,colour\na,10,red\na,{again},\uff42lue\na,100,red")["a"]
    assert label.shares[:3].tolist() == [1, 0, 0.5]


@given(arrays(bool, st.tuples(st.integers(2, 7), st.just(13))), st.booleans())
def test_answers_give_shares_and_the_leave_one_out_ceiling(answers, is_wide):
    answers[~answers.any(axis=1), 0] = True
    if is_wide:
        lines = [f"rater,{HEADER}"]
        lines += [f"{r},a,{','.join(map(str, row * 1))}" for r, row in enumerate(answers)]
    else:
        lines = ["image,rater,colour"] + [f"a,{r},{COLOURS[c]}" for r, c in np.argwhere(answers)]
    label = read("\n".join(lines))["a"]
    np.testing.assert_array_equal(label.shares, answers.mean(axis=0))
    others = [np.delete(answers, rater, 0).mean(axis=0) >= 1 / 3 for rater in range(len(answers))]
    expected = f1_score(others, answers, average="samples")
    assert noise_ceiling([label]) == pytest.approx(expected)


def test_missing_labels_are_nan_and_the_ceiling_is_the_test_images(tmp_path):
    write_release(tmp_path)
    table = tmp_path / "labels.csv"
    table.write_text(
        f"image,colour\n{TRAIN[0]},red\n{TRAIN[0]},blue\n{TEST[0]},red\n{TEST[0]},red\nx.jpg,red"
    )
    cohort = look(tmp_path, colours=str(table))
    shares = cohort.shares(tuple(TRAIN))
    assert shares[0, :3].tolist() == [0.5, 0, 0.5]
    assert np.isnan(shares[1:]).all()
    assert cohort.colour_ceiling == 1
    assert "3 of 4 training images have no colour label" in cohort.notes[0]

    table.write_text("image,colour\nx.jpg,red")
    assert "labels none" in refusal(look, tmp_path, colours=str(table))
    save(tmp_path / "labels/train.npy", {TRAIN[0]: np.full(13, np.nan)}, "npy")
    assert "13 shares" in refusal(look, tmp_path, colours=str(tmp_path / "labels"))


def test_real_labels_keep_their_positives_through_three_decimals(shared):
    real = np.load(shared / "data/colour_annotations/test.npy", allow_pickle=True).item()
    lines = [f"{image},{','.join(f'{each:.3f}' for each in real[image])}" for image in real]
    labels = read("\n".join([HEADER, *lines]))
    for image, shares in real.items():
        np.testing.assert_array_equal(labels[image].shares >= 1 / 3, shares >= 1 / 3)
