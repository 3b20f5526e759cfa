use coracle_api::core::v1::{self, PodSpec};
use coracle_object::Text;

use super::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute].into_iter().find(|effect| effect.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Effect,
}

impl Taint {
    pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
    pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
    pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

    pub fn new(key: &'static str, effect: Effect) -> Self {
        Self { key: Text::new_static(key), value: Text::default(), effect }
    }

    /// `None` if its effect is not one that validation lets through.
    pub fn of(taint: v1::Taint<'_>) -> Option<Self> {
        let effect = Effect::named(&taint.effect())?;
        Some(Self { key: taint.key().get().into(), value: taint.value().get().into(), effect })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tolerations(Vec<Toleration>);

/// Each `None` stands for any.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Toleration {
    key: Option<Text>,
    value: Option<Text>,
    effect: Option<Effect>,
    seconds: Option<i64>,
}

impl Tolerations {
    pub fn of(spec: PodSpec<'_>) -> Self {
        let tolerations = spec.tolerations().iter().map(|toleration| Toleration {
            key: (!toleration.key().is_empty()).then(|| toleration.key().get().into()),
            value: (toleration.operator() != "Exists").then(|| toleration.value().get().into()),
            effect: Effect::named(&toleration.effect()),
            seconds: *toleration.toleration_seconds(),
        });
        Self(tolerations.collect())
    }

    pub fn tolerate(&self, taint: &Taint) -> bool {
        self.first_for(taint).is_some()
    }

    /// How many of the node's taints with this effect are not tolerated.
    pub fn unmet(&self, site: &Site, effect: Effect) -> usize {
        site.taints.iter().filter(|taint| taint.effect == effect && !self.tolerate(taint)).count()
    }

    /// For how many seconds the pod may stay under these taints. `None` is for ever.
    pub fn patience(&self, taints: &[Taint]) -> Option<i64> {
        let evicting = taints.iter().filter(|taint| taint.effect == Effect::NoExecute);
        let seconds = evicting.filter_map(|taint| self.first_for(taint).map_or(Some(0), |first| first.seconds));
        seconds.min().map(|seconds| seconds.max(0))
    }

    fn first_for(&self, taint: &Taint) -> Option<&Toleration> {
        self.0.iter().find(|toleration| {
            toleration.effect.is_none_or(|effect| effect == taint.effect)
                && toleration.key.as_ref().is_none_or(|key| *key == taint.key)
                && toleration.value.as_ref().is_none_or(|value| *value == taint.value)
        })
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodSpecDraft;

    use super::*;

    #[test]
    fn the_first_toleration_that_fits_each_taint_says_how_long_a_pod_stays() {
        let taints = [
            Taint { value: "1".into(), ..Taint::new("a", Effect::NoExecute) },
            Taint::new("b", Effect::NoExecute),
            Taint::new("c", Effect::NoSchedule),
        ];
        for (tolerations, patience) in [
            ("{operator: Exists}", None),
            ("{key: a, value: '1'}, {key: b}", None),
            ("{key: a}, {key: b}", Some(0)),
            ("{operator: Exists, effect: NoSchedule}", Some(0)),
            ("{key: a, operator: Exists, tolerationSeconds: 9}, {operator: Exists, tolerationSeconds: 7}", Some(7)),
            ("{operator: Exists, tolerationSeconds: 9}, {operator: Exists, tolerationSeconds: 7}", Some(9)),
            ("{operator: Exists, tolerationSeconds: -5}", Some(0)),
        ] {
            let spec = PodSpecDraft::from_yaml(&format!("tolerations: [{tolerations}]")).unwrap();
            assert_eq!(Tolerations::of(spec.view()).patience(&taints), patience, "{tolerations}");
        }
    }
}
