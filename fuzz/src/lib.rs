//! One module for each fuzz target. Its `fuzz` panics if a law is broken.

pub mod cel;
mod choices;
mod codecs;
pub mod cron;
pub mod json;
pub mod patches;
pub mod protobuf;
pub mod quantities;
pub mod selectors;

use choices::Choices;
use codecs::{assert_codecs_agree, conformed};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_laws_hold_for_the_seeds() {
        include_str!("../seeds/cel.txt").lines().for_each(cel::fuzz);
        include_str!("../seeds/cron.txt").lines().for_each(cron::fuzz);
        include_str!("../seeds/json.txt").lines().map(str::as_bytes).for_each(json::fuzz);
        include_str!("../seeds/quantities.txt").lines().for_each(quantities::fuzz);
        include_str!("../seeds/selectors.txt").lines().for_each(selectors::fuzz);
    }

    #[test]
    fn the_laws_hold_for_random_choices() {
        let (mut random, mut input) = (fastrand::Rng::with_seed(1), [0; 256]);
        for _ in 0..500 {
            random.fill(&mut input);
            [json::fuzz, patches::fuzz, protobuf::fuzz].iter().for_each(|fuzz| fuzz(&input));
        }
    }
}
