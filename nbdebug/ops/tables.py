"""pandas' and xarray's functions and methods, by the last part of their names."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from nbdebug.ops.table import Op, joined, rows

PACKAGES = ("pandas", "xarray")
_writes = partial(rows, writes="first", roles=("target",))

ROWS = joined(
    rows("Add~add,radd Sub~sub,subtract Mul~mul,multiply,rmul Pow~pow", flops="output"),
    rows("RealDiv~div,divide,truediv FloorDiv~floordiv FloorMod~mod", flops="output"),
    rows(
        "Sub~rsub RealDiv~rdiv,rtruediv FloorDiv~rfloordiv FloorMod~rmod Pow~rpow",
        "reflected",
        "output",
    ),
    rows("Equal~eq NotEqual~ne Less~lt LessEqual~le Greater~gt GreaterEqual~ge", flops="output"),
    rows("between isin", "comparison"),
    rows("Abs~abs Round~round Cast~astype", flops="output"),
    rows("Sum~sum Prod~prod,product Max~max Min~min Mean~mean", flops="input"),
    rows("median quantile idxmax idxmin argmax argmin", "statistic"),
    rows("std var sem skew kurt kurtosis corr corrwith cov autocorr", "needs_sample statistic"),
    rows("count nunique value_counts size all any memory_usage duplicated", "statistic"),
    rows("cumsum", "total"),
    rows("cumprod cummax cummin rank MatMul~dot"),
    rows("pct_change", "leaves_gaps relative_change"),
    rows(
        """shift diff pivot pivot_table crosstab unstack stack asfreq describe align compare explode
        mode melt wide_to_long first last nth json_normalize merge_asof
        merge_ordered combine_by_coords combine_nested to_xarray from_dataframe from_series
        interp interp_like pad groupby_bins to_dataframe differentiate""",
        "leaves_gaps",
    ),
    rows("table_where~where table_mask~mask replace case_when", "leaves_gaps mends_gaps"),
    rows("combine_first", "leaves_gaps mends_gaps"),
    rows("table_clip~clip", "mends_gaps"),
    rows("fillna dropna ffill bfill interpolate interpolate_na", "mends_gaps"),
    rows("isna isnull notna notnull", "finite_test mends_gaps"),
    rows("get_indexer get_indexer_for factorize", "not_found"),
    rows("merge join", "matches_rows"),
    rows("table_map~map cut qcut reindex reindex_like", "looks_up"),
    rows("to_numeric to_datetime to_timedelta", "coerces"),
    rows("table_concat~concat", "leaves_gaps side_by_side"),
    rows("DataFrame Series DataArray Dataset", "gives_data side_by_side"),
    rows("Index Categorical table_array~array from_dict from_records", "gives_data"),
    rows("assign", "sets_columns"),
    _writes("table_insert~insert", "sets_columns"),
    _writes("update", "mends_gaps"),
    _writes("pop", "selection"),
    rows(
        """head tail nlargest nsmallest drop drop_duplicates drop_vars select_dtypes xs get sel isel
        get_group table_take~take table_filter~filter truncate""",
        "move selection",
        "none",
    ),
    rows("sample query", "move selection", "none", pure=False),
    rows(
        """rename rename_axis set_axis set_index reset_index sort_values sort_index sortby copy
        to_frame to_series to_dataset to_numpy squeeze swaplevel droplevel add_prefix add_suffix
        assign_coords expand_dims Transpose~transpose unique""",
        "move",
        "none",
    ),
    rows("groupby resample rolling expanding ewm coarsen weighted", "groups", "none"),
    rows("info to_csv to_excel to_parquet to_pickle to_sql to_netcdf", "sink", pure=False),
    rows("to_json to_string to_html to_markdown to_latex", "sink", pure=False),
    rows("plot hist boxplot", "plot sink", pure=False),
    rows("apply agg aggregate transform pipe eval applymap", pure=False),
)
_READERS = ("read_", "open_", "load_")
# Whatever a method of one of these works out, it leaves gaps where it has nothing to go on.
_LEAVE_GAPS = ("Rolling", "Expanding", "Window", "Resample", "Coarsen", "StringMethods")


def row_of_call(owner: str, name: str) -> tuple[str, Op]:
    if name.startswith(_READERS):
        return name, Op(name, frozenset({"gives_data"}))
    if "PlotAccessor" in (name, owner[-12:]):
        return name, ROWS["plot"][1]
    op_type, op = ROWS.get(name) or (name, Op(f"table_{name}", writes="optional"))
    if any(part in owner for part in _LEAVE_GAPS):
        kept = op.families & {"mends_gaps", "reduction", "statistic"}
        is_text = owner.endswith("StringMethods")
        families = frozenset({"leaves_gaps", *(() if is_text else kept)})
        return op_type, replace(op, name=f"table_{name}", families=families, writes="")
    return op_type, op
