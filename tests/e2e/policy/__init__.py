"""Policy files, and the plan that is made from a policy."""
