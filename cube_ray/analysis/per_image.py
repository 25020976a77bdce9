"""Per-image predictions and labels, by file name, from which every score can be recomputed."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cube_ray.analysis.inputs import DatasetFacts
from cube_ray.analysis.results import IDENTITY, name_arms
from cube_ray.analysis.trials import RETRIEVALS_KEPT, Trial
from cube_ray.colours import COLOURS
from cube_ray.config.axes import Labels

TRIALS_PER_ROW_GROUP = 256


def predictions_parquet(
    results: pd.DataFrame, trials: Sequence[Trial], arms: Sequence[Labels]
) -> bytes:
    """A row for each test image of each trial that has a result."""
    scored = results[results["status"] == "ok"]
    identities = name_arms(scored[[*IDENTITY, "simulated"]], arms)
    conditions = pa.Table.from_pandas(identities, preserve_index=False)
    retrieved = [f"retrieved_{place + 1}" for place in range(RETRIEVALS_KEPT)]
    outputs = pa.schema(
        {"image": pa.string(), "rank": pa.int32()}
        | dict.fromkeys(retrieved, pa.string())
        | dict.fromkeys(COLOURS, pa.float64())
    )
    schema = pa.schema([*conditions.schema, *outputs])
    sink = pa.BufferOutputStream()
    repetitive = [name for name in schema.names if name not in COLOURS]
    with pq.ParquetWriter(sink, schema, compression="zstd", use_dictionary=repetitive) as writer:
        for start in range(0, len(scored), TRIALS_PER_ROW_GROUP):
            group = [trials[place] for place in scored.index[start : start + TRIALS_PER_ROW_GROUP]]
            owners = start + np.repeat(np.arange(len(group)), [len(each.images) for each in group])
            columns = [*conditions.take(owners).columns, *_outputs(group)]
            writer.write_table(pa.table(columns, schema=schema))
    return sink.getvalue().to_pybytes()


def _outputs(trials: Sequence[Trial]) -> list[pa.Array]:
    images = pa.array([image for trial in trials for image in trial.images], pa.string())
    ranks = np.full(len(images), -1, dtype=np.int32)
    retrieved = np.full((RETRIEVALS_KEPT, len(images)), -1)
    colours = np.full((len(COLOURS), len(images)), np.nan)
    start = 0
    for trial in trials:
        rows = slice(start, start + len(trial.images))
        if trial.ranks is not None and trial.retrieved is not None:
            ranks[rows] = trial.ranks
            retrieved[: trial.retrieved.shape[1], rows] = start + trial.retrieved.T
        if trial.colours is not None:
            colours[:, rows] = trial.colours.T
        start = rows.stop
    return [
        images,
        pa.array(ranks, mask=ranks < 0),
        *(images.take(pa.array(place, mask=place < 0)) for place in retrieved),
        *(pa.array(colour, mask=np.isnan(colour)) for colour in colours),
    ]


def labels_parquet(facts: Mapping[str, DatasetFacts]) -> bytes:
    """The raters' shares for each labelled test image. Text would round those of one third."""
    rows = [
        (dataset, image, *map(float, facts[dataset].test_colours[image]))
        for dataset in sorted(facts)
        for image in sorted(facts[dataset].test_colours)
    ]
    return pd.DataFrame(rows, columns=["dataset", "image", *COLOURS]).to_parquet(index=False)
