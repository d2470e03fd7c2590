"""Run untrusted commands and tools in the pinfold sandbox. `pinfold.aio` is for asyncio.

Options are the keys of a policy. A refusal is a result with status "refused", never an exception.
"""

from ._options import Definition, Limits, Network, Options, Policy, PoolOptions, ToolOptions
from ._results import (
    Backend, Change, Denial, ErrorInfo, Host, NotEnforced, Plan, PlanEntry, PlanLimits, PlanRules,
    Probe, ProbeOutcome, PublishedPort, Result, Status, ToolResult, Usage,
)
from ._sync import Pool, Sandbox, plan, probe, run, run_tool, spawn

__all__ = [
    "Backend", "Change", "Definition", "Denial", "ErrorInfo", "Host", "Limits", "Network",
    "NotEnforced", "Options", "Plan", "PlanEntry", "PlanLimits", "PlanRules", "Policy", "Pool",
    "PoolOptions", "Probe", "ProbeOutcome", "PublishedPort", "Result", "Sandbox", "Status",
    "ToolOptions", "ToolResult", "Usage", "plan", "probe", "run", "run_tool", "spawn",
]
