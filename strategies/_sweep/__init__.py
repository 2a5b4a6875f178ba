"""Every small case in order, so that a verdict can state a bound."""
