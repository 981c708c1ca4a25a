"""From a table to its features: which columns are clustered, and how each is scaled."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.arrow import from_strings, is_sparse_vector, is_vector, item_type
from daskcluster.tables.cells.lookalikes import meant_as_values
from daskcluster.tables.features import defaults
from daskcluster.tables.features.checks import check_cells, check_schema
from daskcluster.tables.features.columns import MOST_DENSE
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.kinds import Category, Coordinates, Feature, Flag, Vector
from daskcluster.tables.features.options import FeatureOptions, Scale
from daskcluster.tables.features.questions import Questions
from daskcluster.tables.features.recognition import is_zero_or_one, needs_words_counted, recognize
from daskcluster.tables.features.request import Request
from daskcluster.tables.features.scaling import measured
from daskcluster.tables.features.sparsity import stays_sparse, with_sparse_categories
from daskcluster.tables.features.text_choice import choose_text
from daskcluster.tables.passes.dataset import Dataset, assemble
from daskcluster.tables.passes.scan import TableFacts, scan_table
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.table import Table
from daskcluster.wording import mention

# Quantiles take memory per dimension, so vectors and wide tables get coarser ones.
_BINS, _WIDE_BINS, _WIDE_COLUMNS = 8192, 512, 256


def choose_features(
    table: Table,
    options: FeatureOptions | None = None,
    previous: Features | None = None,
    default_scale: Scale = "auto",
    takes_sparse: bool = True,
) -> Dataset:
    """A `previous` result's columns are kept, each with its kind and its way of scaling, but measured anew.

    `default_scale` is for separate columns, where neither the options nor that result give one.
    The features are dense, unless the method `takes_sparse` rows.
    """
    options = options or FeatureOptions()
    if options.text:
        return choose_text(table, options.text, options)
    if previous and previous.text:  # Other columns are asked for, and words have nothing to pass on to them.
        previous = None
    request = Request.of(options, table.schema.names, previous, default_scale)
    for name in filter(None, [*request.named, request.weight_column]):
        check_schema(table, name, "number" if name == request.weight_column else None)
    left_out = request.unnamed or defaults.unfit_by_name_or_type(table)
    left_out = {name: left_out[name] for name in left_out.keys() - request.named} | request.left_out
    candidates = [
        name for name in (request.named if request.unnamed else table.schema.names) if name not in left_out
    ]
    _require_some(table, candidates, left_out)
    questions, facts, unfit = _scan(table, request, candidates)
    left_out |= unfit
    chosen = [name for name in candidates if name not in left_out]
    _require_some(
        table, chosen, left_out, [n for n in candidates if defaults.is_free_text(facts.profiles[n])]
    )
    request.require_importance_among(chosen)
    by_column = {
        name: recognize(name, facts.kinds[name], facts.profiles[name], request.known(name)) for name in chosen
    }
    kinds = [feature for name, feature in by_column.items() if name == feature.column]
    sparse = {each.column for each in kinds if takes_sparse and _stays_sparse(each, facts, request)}
    if settled := _settled(questions, kinds, facts, sparse):
        facts = scan_table(table, questions := settled)
    for feature in kinds:
        check_cells(facts, feature, request.missing, fitting=True)
    features = Features(
        _measure(kinds, facts, request, sparse, takes_sparse),
        _in_order(table, left_out),
        request.scale,
        request.missing,
        request.markers,
        request.weight_column,
        _precision(kinds, facts.kinds),
    )
    data = assemble(table, features, facts)
    if request.missing == "drop" and data.n_fitted < data.n_rows:
        # Which rows are dropped is known only now, and they must not count in the scaling.
        facts = scan_table(table, replace(questions, columns=chosen, only_kept_by=features))
        data = replace(
            data, features=replace(features, used=_measure(kinds, facts, request, sparse, takes_sparse))
        )
    return data


def apply_features(table: Table, features: Features) -> Dataset:
    """Check new rows against stored features, in one pass, so that nothing is written for bad ones."""
    columns, weight_column = features.find(table.schema.names)
    own = features.own_names(table.schema.names)
    used = [feature.renamed(own) for feature in features.used]
    for name in columns:
        check_schema(table, name, features.text.kind if features.text else None)
    questions = Questions(
        columns,
        weight_column,
        features.markers_for(table.schema.names),
        features.missing,
        verbatim=frozenset(each.column for each in used if each.reads_words),
        if_words=frozenset(each.column for each in used if isinstance(each, Flag)),
        values={each.column: each.lookalikes for each in used},
        as_dense=frozenset(
            each.column
            for each in used
            if not each.stored and is_sparse_vector(table.schema.field(each.column).type)
        ),
        coordinates=next((each for each in used if isinstance(each, Coordinates)), None),
        documents=columns[0] if features.text else None,
        only_terms=from_strings([]),
    )
    facts = scan_table(table, questions)
    for feature in used:
        check_cells(facts, feature, features.missing, fitting=False)
    return assemble(table, features, facts)


def _scan(
    table: Table, request: Request, candidates: list[str]
) -> tuple[Questions, TableFacts, dict[str, str]]:
    """What the candidates hold, the questions that find it out, and those that are left out for it."""
    scalings = {request.scale, *(feature.scaling for feature in request.followed.values())}
    wide = len(candidates) > _WIDE_COLUMNS or any(is_vector(each.type) for each in table.select(candidates))
    questions = Questions(
        candidates,
        request.weight_column,
        request.markers,
        request.missing,
        verbatim=frozenset(
            name for name in request.named if (kind := request.known(name)) and kind.reads_words
        ),
        if_words=frozenset(request.named),
        values={name: kind.lookalikes for name in request.named if (kind := request.known(name))},
        coordinates=request.coordinates,
        histogram_bins=0 if "robust" not in scalings else _WIDE_BINS if wide else _BINS,
        rounded_counts=bool(scalings & {"auto", "compressed"}),
    )
    facts = scan_table(table, questions)
    profiles, types = facts.profiles, {name: facts.kinds[name] for name in candidates}
    unfit = defaults.unfit_by_content(profiles, types, set(request.named))
    # With no measurement to cluster on, the table's categories and flags are its features.
    words = {name for name in candidates if defaults.holds_words(types[name], profiles[name])}
    others = [name for name in candidates if name not in unfit and name not in words]
    measures = any(
        not (is_zero_or_one(profiles[name]) or isinstance(request.known(name), Category)) for name in others
    )
    hopefuls = set() if measures else words & unfit.keys()
    # Counting words is slow, so the first pass did it only where it was sure to be of use.
    wordy = {name for name in (*request.named, *hopefuls) if needs_words_counted(profiles[name])}
    questions = replace(questions, verbatim=questions.verbatim | wordy)
    if any(profiles[name].categorized < facts.rows for name in wordy):
        facts = scan_table(table, questions)
    for name in hopefuls:
        if name not in wordy or defaults.is_category(facts.profiles[name]):
            del unfit[name]
    return questions, facts, unfit


def _stays_sparse(feature: Feature, facts: TableFacts, request: Request) -> bool:
    """Scaling would fill in the zeros."""
    name = feature.column
    scale = request.followed[name].scaling if name in request.followed else request.vector_scale
    return stays_sparse(name, facts.kinds[name], facts.profiles[name]) and scale in ("auto", "none")


def _settled(
    questions: Questions, kinds: Sequence[Feature], facts: TableFacts, sparse: set[str]
) -> Questions | None:
    """The questions of another pass, if the whole of a column shows that it is to be read another way."""
    values, as_dense = dict(questions.values), set()
    for feature in kinds:
        name, profile = feature.column, facts.profiles[feature.column]
        if isinstance(feature, Category) and (
            meant := meant_as_values(profile.lookalikes, profile.categories or ())
        ):
            values[name] = meant | feature.lookalikes
        if is_sparse_vector(facts.kinds[name]) and profile.width > MOST_DENSE and name not in sparse:
            formats.refuse_too_wide(profile.width, f"The vector {name!r}, which must be made dense,")
            as_dense.add(name)
    is_new = as_dense or values != questions.values
    return replace(questions, values=values, as_dense=frozenset(as_dense)) if is_new else None


def _measure(
    kinds: Sequence[Feature], facts: TableFacts, request: Request, sparse: set[str], takes_sparse: bool
) -> tuple[Feature, ...]:
    """`sparse` has the columns of vectors that stay so."""
    used: list[Feature] = []
    for feature in kinds:
        if feature.column in sparse:
            profile = facts.profiles[feature.column]
            vector = Vector(feature.column, importance=request.importance_of(feature))
            used.append(vector.unscaled(profile.width, profile.stored / facts.rows))
            continue
        name, scale = feature.column, request.vector_scale if isinstance(feature, Vector) else request.scale
        if isinstance(feature, Coordinates) and len(kinds) == 1 and scale == "auto":
            scale = "none"  # With nothing to weigh them against, distances can be kilometres.
        # A column that has emptied since the previous result is filled as it was then, and shows as drift.
        found = measured(
            replace(feature, stored=0), facts.profiles[name], scale, request.followed.get(name)
        ) or request.earlier.get(name)
        if found is None:
            where = " in rows of positive weight" if request.weight_column else ""
            raise InputError(
                f"Column {name!r} has no values{where}. Leave it out, or check the step that wrote it."
            )
        used.append(replace(found, importance=request.importance_of(feature)))
    return tuple(with_sparse_categories(used, facts.profiles) if takes_sparse else used)


def _require_some(
    table: Table, columns: Sequence[str], left_out: Mapping[str, str], texts: Sequence[str] = ()
) -> None:
    if not columns:
        reasons = "; ".join(
            f"{name!r} ({reason})" for name, reason in list(_in_order(table, left_out).items())[:8]
        )
        choices = " or ".join(mention("text", name) for name in texts[:5])
        documents = f" To cluster documents by their words, pass {choices}." if texts else ""
        raise InputError(
            f"The input has no column to cluster.{documents} Left out: {reasons}. Name the columns to use "
            f"with {mention('columns')}; if they are not the table's own, see {mention('separator')} and "
            f"{mention('header_row')}."
        )


def _in_order(table: Table, by_column: Mapping[str, str]) -> dict[str, str]:
    return {name: by_column[name] for name in table.schema.names if name in by_column}


def _precision(used: Sequence[Feature], types: Mapping[str, pa.DataType]) -> np.dtype:
    """float32 where the input is that or a vector, and it holds every value exactly; else float64."""
    kinds = [types[each.column] for each in used if not (each.reads_words or isinstance(each, Flag))]
    items = [item_type(kind) if is_vector(kind) else kind for kind in kinds]
    fits = all(
        pa.types.is_primitive(item) and item.bit_width <= (32 if pa.types.is_floating(item) else 16)
        for item in items
    )
    compact = any(is_vector(kind) or pa.types.is_floating(kind) for kind in kinds)
    on_globe = any(isinstance(each, Coordinates) for each in used)
    return np.dtype(np.float32 if fits and compact and not on_globe else np.float64)
