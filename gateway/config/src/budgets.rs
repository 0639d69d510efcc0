//! The monthly budgets, which are set in several places.

use crate::Config;

impl Config {
    /// The key of one `monthlyBudget`, if any is set.
    pub fn monthly_budget_key(&self) -> Option<Vec<&str>> {
        let tenants = &self.tenants;
        let general = [
            (vec!["tenants", "total"], tenants.total.monthly_budget),
            (vec!["tenants", "defaults"], tenants.defaults.monthly_budget),
        ];
        let entries = (tenants.entries.iter())
            .map(|(name, limits)| (vec!["tenants", "entries", name], limits.monthly_budget));
        let groups = self.gateway.auth.groups.iter().map(|(name, group)| {
            let key = vec!["gateway", "auth", "groups", name, "limits"];
            (key, group.limits.monthly_budget)
        });
        let mut all = general.into_iter().chain(entries).chain(groups);
        let (mut key, _) = all.find(|(_, budget)| budget.is_some())?;
        key.push("monthlyBudget");
        Some(key)
    }

    /// The most that any of these groups allows. A group without a budget allows any amount.
    pub fn member_budget(&self, groups: &[String]) -> Option<f64> {
        let known = groups
            .iter()
            .filter_map(|name| self.gateway.auth.groups.get(name));
        let budgets: Option<Vec<f64>> = known.map(|group| group.limits.monthly_budget).collect();
        budgets?.into_iter().reduce(f64::max)
    }
}
