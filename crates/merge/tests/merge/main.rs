//! Tables of patches, stories of applies and updates that end in the expected owners, and seeded properties.
#![expect(clippy::unwrap_used, reason = "a test's helpers may panic as its body may")]

mod applies;
mod patches;
mod properties;
mod story;
mod updates;
