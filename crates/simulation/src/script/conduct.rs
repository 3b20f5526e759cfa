//! The settings that steer a simulated container, and how each is spelled.

use coracle_object::{Quantity, Text, duration};

/// Whole seconds, since a pod's status keeps no finer times.
pub(crate) type Seconds = i64;

pub(crate) const FOREVER: Seconds = Seconds::MAX;

/// What one source says of one container, or of all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Conduct {
    pub(crate) start_delay: Option<Seconds>,
    pub(crate) run_for: Option<Seconds>,
    pub(crate) stop_delay: Option<Seconds>,
    pub(crate) exit_code: Option<u8>,
    pub(crate) ready_after: Option<Seconds>,
    pub(crate) fails_to_pull: Option<bool>,
    pub(crate) ignores_missing_config: Option<bool>,
    pub(crate) cpu: Option<Quantity>,
    pub(crate) memory: Option<Quantity>,
    pub(crate) logs: Option<Text>,
}

impl Conduct {
    /// An error is the end of a sentence about the setting.
    pub(super) fn set(&mut self, setting: &str, value: &str) -> Result<(), String> {
        let word = value.trim();
        let expected = |what: &str| format!("must be {what}, not {:?}", &value[..value.floor_char_boundary(64)]);
        let time = || match word {
            "forever" => Ok(FOREVER),
            _ => seconds(word).ok_or_else(|| expected("a duration such as 30s or 1h30m, or forever")),
        };
        let choice = |no: &str, yes: &str| {
            [no, yes].contains(&word).then_some(word == yes).ok_or_else(|| expected(&format!("{no} or {yes}")))
        };
        let amount = |example: &str| {
            let amount = word.parse().ok().filter(|amount| (Quantity::ZERO..=MOST).contains(amount));
            amount.ok_or_else(|| expected(&format!("an amount from 0 to {MOST}, such as {example}")))
        };
        match setting {
            "start-delay" => self.start_delay = Some(time()?),
            "run-for" => self.run_for = Some(time()?),
            "stop-delay" => self.stop_delay = Some(time()?),
            "exit-code" => self.exit_code = Some(word.parse().map_err(|_| expected("a number from 0 to 255"))?),
            "ready" => {
                self.ready_after = Some(match word {
                    "true" => 0,
                    "false" => FOREVER,
                    _ => seconds(word).ok_or_else(|| expected("true, false, or a duration such as 30s"))?,
                });
            }
            "image-pull" => self.fails_to_pull = Some(choice("succeed", "fail")?),
            "missing-config" => self.ignores_missing_config = Some(choice("wait", "ignore")?),
            "cpu" => self.cpu = Some(amount("250m")?),
            "memory" => self.memory = Some(amount("64Mi")?),
            "logs" => self.logs = Some(value.into()),
            _ => {
                return Err("is not one of start-delay, run-for, stop-delay, exit-code, ready, image-pull, \
                            missing-config, cpu, memory and logs"
                    .into());
            }
        }
        Ok(())
    }
}

/// Its thousandths still fit in 64 bits.
const MOST: Quantity = Quantity::from_units(1 << 50, coracle_object::quantity::Notation::Binary);

fn seconds(text: &str) -> Option<Seconds> {
    let time = duration::parse(text).filter(|time| !time.is_negative())?;
    Some(time.as_secs() + Seconds::from(time.subsec_nanos() > 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_of_a_second_counts_as_a_whole_one() {
        assert_eq!(["0", "1ms", "1m30s", "-1s", "5"].map(seconds), [Some(0), Some(1), Some(90), None, None]);
    }

    #[test]
    fn a_bad_value_changes_nothing_and_is_told_what_would_do() {
        for (setting, value, hint) in [
            ("start-delay", "5", "such as 30s"),
            ("exit-code", "256", "0 to 255"),
            ("ready", "no", "true, false"),
            ("image-pull", "", "succeed or fail"),
            ("cpu", "-1", "such as 250m"),
            ("memory", "2Pi", "to 1Pi"),
            ("redy", "true", "is not one of"),
        ] {
            let mut conduct = Conduct::default();
            let complaint = conduct.set(setting, value).unwrap_err();
            assert!(complaint.contains(hint) && conduct == Conduct::default(), "{complaint}");
        }
    }
}
