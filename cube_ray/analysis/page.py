"""The report as one web page that needs no other file and no network."""

import base64
from collections.abc import Mapping, Sequence

import jinja2

from cube_ray.analysis.exhibits import SIMULATED, Chapter, Figure, Table
from cube_ray.analysis.inputs import Provenance
from cube_ray.analysis.published import CITATION
from cube_ray.analysis.table_formats import column_groups
from cube_ray.config import Study, to_yaml

LONG_TABLE = 24  # rows; longer tables start folded


def render_page(
    study: Study,
    chapters: Sequence[Chapter],
    missing: Table | None,
    provenance: Provenance,
    files: Mapping[str, bytes],
) -> bytes:
    def picture(figure: Figure) -> str:
        content = base64.b64encode(files[f"figures/{figure.name}.svg"]).decode()
        return f"data:image/svg+xml;base64,{content}"

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cube_ray.analysis", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"picture": picture, "column_groups": column_groups}
    environment.tests["figure"] = lambda exhibit: isinstance(exhibit, Figure)
    page = environment.get_template("report.html").render(
        name=study.name,
        config=to_yaml(study),
        chapters=chapters,
        missing=missing,
        provenance=provenance,
        simulated=SIMULATED,
        citation=CITATION,
        long_table=LONG_TABLE,
    )
    return page.encode()
