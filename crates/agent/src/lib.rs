//! A Kubernetes command line for AI agents.
