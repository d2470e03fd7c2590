"""Run untrusted commands and tools in the pinfold sandbox. `pinfold.aio` is for asyncio.

Options are the keys of a policy. A refusal is a result with status "refused", never an exception.
"""

from ._options import (
    Definition, File, Limits, Network, Options, Policy, PoolOptions, RequestOptions, ToolOptions,
)
from ._results import (
    Backend, Change, Denial, ErrorInfo, Host, NotEnforced, Plan, PlanEntry, PlanLimits, PlanRules,
    PoolResult, Probe, ProbeOutcome, PublishedPort, Result, SkippedFile, Status, ToolResult, Usage,
)
from ._sync import Pool, Sandbox, plan, probe, run, run_tool, spawn

__all__ = [
    "Backend", "Change", "Definition", "Denial", "ErrorInfo", "File", "Host", "Limits", "Network",
    "NotEnforced", "Options", "Plan", "PlanEntry", "PlanLimits", "PlanRules", "Policy", "Pool",
    "PoolOptions", "PoolResult", "Probe", "ProbeOutcome", "PublishedPort", "RequestOptions",
    "Result", "Sandbox", "SkippedFile", "Status", "ToolOptions", "ToolResult", "Usage", "plan",
    "probe", "run", "run_tool", "spawn",
]
