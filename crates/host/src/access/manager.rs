//! The default resource manager, which answers from the policy.

use std::sync::Arc;

use wayfare_os::{Grant, Permission, ResolvedGrant};
use wayfare_policy::{
    Amount, Decision, GrantResolver, LivePolicy, Manager, Policy, Visitor, build_minimal_grant,
    narrow_grant,
};

use super::{AccessQuery, Escalation, ManagerDecision};

/// The policy's decision on an access query.
pub enum PolicyDecision {
    /// Allowed, with the grants to add to the agent's access lists.
    Grant(Vec<ResolvedGrant>),
    /// A manager's script or the host's owner is to decide.
    Escalate(Box<Escalation>),
    /// Denied, with the error message.
    Deny(String),
}

/// Decides one visitor's access queries from the policy.
pub struct PolicyManager {
    policy: LivePolicy,
    visitor: Arc<Visitor>,
    launch_grants: Vec<Grant>,
}

impl PolicyManager {
    /// Creates the manager for `visitor`. `launch_grants` come from `run --allow`.
    pub fn new(policy: LivePolicy, visitor: Visitor, launch_grants: Vec<Grant>) -> Self {
        Self { policy, visitor: Arc::new(visitor), launch_grants }
    }

    /// Returns the current policy.
    pub fn get_policy(&self) -> Arc<Policy> {
        self.policy.get_current()
    }

    /// Returns the visitor that this manager decides for.
    pub fn visitor(&self) -> &Visitor {
        &self.visitor
    }

    /// Replaces the visitor, after its route has changed.
    pub fn set_visitor(&mut self, visitor: Visitor) {
        self.visitor = Arc::new(visitor);
    }

    /// Decides `query` under the current policy.
    pub fn decide_query(&self, query: &AccessQuery) -> PolicyDecision {
        let policy = self.get_policy();
        match query {
            AccessQuery::Use(permission) => self.decide_use(&policy, permission),
            AccessQuery::Have(amount) => self.decide_amount(&policy, *amount),
        }
    }

    fn decide_amount(&self, policy: &Policy, amount: Amount) -> PolicyDecision {
        let (Visitor { host, owner, .. }, key) = (&*self.visitor, amount.as_key());
        let recommendation = if policy.compute_visitor_limits(&self.visitor).allows_amount(amount) {
            ManagerDecision::Grant
        } else {
            ManagerDecision::Deny(format!(
                "{host} does not let {owner}'s agent have that much. To permit it, raise `{key}` under \
                 [owner.{owner}] in policy.toml on {host}"
            ))
        };
        match (policy.get_manager_script(Manager::Time), recommendation) {
            (None, ManagerDecision::Grant) => PolicyDecision::Grant(Vec::new()),
            (None, ManagerDecision::Deny(denial)) => PolicyDecision::Deny(denial),
            (_, recommendation) => PolicyDecision::Escalate(
                self.create_escalation(policy, AccessQuery::Have(amount), recommendation).into(),
            ),
        }
    }

    fn decide_use(&self, policy: &Policy, permission: &Permission) -> PolicyDecision {
        let resolver = GrantResolver::new(policy, &self.launch_grants);
        let mut rules: Vec<_> =
            policy.iter_visitor_rules(&self.visitor).filter(|rule| !rule.ask).collect();
        rules.sort_by_key(|rule| rule.get_precedence());
        let at_launch = self.launch_grants.iter().map(|grant| resolver.resolve_grant(grant));
        let by_rule = rules
            .iter()
            .map(|rule| self.attach_lease(resolver.resolve_grant(&rule.grant), &rule.grant, false));
        let mut held: Vec<_> = at_launch.chain(by_rule).collect();
        let (recommendation, source) =
            match held.iter().find(|granted| granted.may_cover(permission)) {
                Some(granted) => (ManagerDecision::Grant, Some(granted.grant().clone())),
                None => match policy
                    .decide_access(&self.visitor, permission, |grant| resolver.resolve_grant(grant))
                {
                    Decision::Allow(rule) => (ManagerDecision::Grant, Some(rule.grant.clone())),
                    Decision::Ask(rule, _) => (ManagerDecision::Ask, Some(rule.grant.clone())),
                    Decision::Deny(denial) => (ManagerDecision::Deny(denial.to_string()), None),
                },
            };
        // A running program cannot request permissions, so it starts with every file grant of its
        // agent. The other exec grants are included, so that which of two grants applies never
        // depends on what ran first.
        let applies_to_programs = |g: &ResolvedGrant| {
            matches!(g.grant(), Grant::Read(_) | Grant::Write(_) | Grant::Exec(_))
        };
        let is_relevant = |g: &ResolvedGrant| {
            g.may_cover(permission)
                || matches!(permission, Permission::Exec { .. }) && applies_to_programs(g)
        };
        held.retain(|g| {
            is_relevant(g) && policy.get_manager_script(Manager::from_grant(g.grant())).is_none()
        });
        let query = AccessQuery::Use(permission.clone());
        match (policy.get_manager_script(query.get_manager()), recommendation) {
            (None, ManagerDecision::Grant) => PolicyDecision::Grant(held),
            (None, ManagerDecision::Deny(denial)) => PolicyDecision::Deny(denial),
            (_, recommendation) => {
                let grant = Some(self.create_narrow_grant(
                    source.as_ref(),
                    permission,
                    recommendation == ManagerDecision::Ask,
                ));
                let escalation = self.create_escalation(policy, query, recommendation);
                PolicyDecision::Escalate(
                    Escalation { grant, additional_grants: held, ..escalation }.into(),
                )
            }
        }
    }

    fn create_escalation(
        &self,
        policy: &Policy,
        query: AccessQuery,
        recommendation: ManagerDecision,
    ) -> Escalation {
        Escalation {
            script: policy
                .get_manager_script(query.get_manager())
                .map(|file| self.policy.home().join(file)),
            query,
            recommendation,
            untrusted: policy.list_untrusted_hosts(&self.visitor),
            grant: None,
            additional_grants: Vec::new(),
        }
    }

    /// Returns the grant for exactly `permission`, with the options of `source` if the policy has
    /// such a rule.
    fn create_narrow_grant(
        &self,
        source: Option<&Grant>,
        permission: &Permission,
        ask: bool,
    ) -> ResolvedGrant {
        let grant = source.map_or_else(
            || build_minimal_grant(permission, true),
            |source| narrow_grant(source, permission),
        );
        match source.filter(|source| !self.launch_grants.contains(source)) {
            Some(rule) => self.attach_lease(ResolvedGrant::new_exact(grant), rule, ask),
            // Any lease causes a new query when the policy changes.
            None => ResolvedGrant::new_exact(grant).with_lease(|| true),
        }
    }

    /// Makes `granted` valid only while the policy has the rule `source`.
    fn attach_lease(&self, granted: ResolvedGrant, source: &Grant, ask: bool) -> ResolvedGrant {
        let (policy, visitor, source) = (self.policy.clone(), self.visitor.clone(), source.clone());
        granted.with_lease(move || {
            policy
                .get_current()
                .iter_visitor_rules(&visitor)
                .any(|rule| rule.ask == ask && rule.grant == source)
        })
    }
}
