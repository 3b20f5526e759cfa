//! A store backend on etcd, in upstream's layout.
