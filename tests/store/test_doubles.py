import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from cube_ray.store.layout import Store
from cube_ray.store.tables import Row, vectors_column


@given(st.lists(st.sets(st.integers(0, 5), min_size=1), min_size=1, max_size=5))
def test_every_row_is_left_once_however_shards_overlap(tmp_path_factory, shards):
    table = Store(str(tmp_path_factory.mktemp("store"))).table("embeddings", "name", {"a": 1})
    for numbers in map(sorted, shards):
        vectors = vectors_column(np.array([[n, n] for n in numbers], np.float32))
        rows = [Row(f"{n}.jpg", f"digest{n}") for n in numbers]
        table.write(rows, {"embedding": vectors}, {"device": "CPU"})
    table.remove_doubles()
    left = pd.read_parquet(table.folder)
    found = sorted((row.image, *row.embedding) for row in left.itertuples())
    assert found == [(f"{n}.jpg", n, n) for n in sorted(set().union(*shards))]
    assert all(record == {"inputs": {"a": 1}, "device": "CPU"} for record in table.records())
