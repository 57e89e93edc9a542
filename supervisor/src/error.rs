//! How a supervisor refuses, and how it gives up.

/// The supervisor already has a child of this name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is already a child named {0}")]
pub struct DuplicateName(pub String);

/// A supervisor gave up and stopped all of its children.
///
/// A [critical](crate::ChildSpec::critical) child kept failing, or used up the
/// [budget](crate::Supervisor::budget). To the supervisor above, this is a failure like any other, so an
/// escalation climbs to the root only through critical children.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{child} {reason}")]
pub struct Escalation {
    /// The child whose failure brought it about.
    pub child: String,
    /// Why it was not restarted, and how it failed.
    pub reason: String,
}
