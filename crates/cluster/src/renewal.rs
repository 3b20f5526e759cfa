//! The certificates that a running cluster holds, and their renewal.

use std::net::IpAddr;
use std::sync::Arc;

use coracle_clock::{Clock, after};
use coracle_server::ServingCertificate;
use tokio::sync::SetOnce;

use crate::authority::{Authority, LEAF_DAYS};
use crate::{Error, kubeconfig};

const DAY: i64 = 24 * 3600;
/// That leaves whoever copied the kubeconfig four months to take up the next.
const RENEWAL_SECONDS: i64 = LEAF_DAYS * DAY * 2 / 3;

/// An administrator's kubeconfig. Old ones are kept, because a caller may still borrow one.
pub(crate) struct Edition {
    pub(crate) text: String,
    pub(crate) next: SetOnce<Box<Edition>>,
}

impl Edition {
    pub(crate) fn latest(&self) -> &Self {
        std::iter::successors(Some(self), |edition| edition.next.get().map(Box::as_ref)).last().unwrap_or(self)
    }
}

pub(crate) struct Certificates {
    pub(crate) serving: Arc<ServingCertificate>,
    pub(crate) kubeconfig: Arc<Edition>,
    url: String,
    addresses: Vec<IpAddr>,
}

impl Certificates {
    pub(crate) fn issue(authority: &Authority, url: &str, addresses: Vec<IpAddr>) -> Result<Self, Error> {
        let issued = authority.issue_for_server(addresses.iter().copied())?;
        let serving = ServingCertificate::new(vec![issued.certificate_der()], &issued.key_der()).map_err(Error::new)?;
        Ok(Self {
            serving: Arc::new(serving),
            kubeconfig: Arc::new(edition(authority, url)?),
            url: url.into(),
            addresses,
        })
    }

    /// `client` issues its own certificates whenever it connects afresh. `clock` is the machine's, as the dates of
    /// certificates are: a restore can set the cluster's back by years.
    pub(crate) fn keep_fresh(
        self,
        authority: Arc<Authority>,
        client: Arc<coracle_outbound::Client>,
        clock: Clock,
    ) -> impl Future<Output = ()> {
        // One long wait would not count the time that the machine spends asleep.
        let tomorrow = |clock: &Clock| clock.timer(after(clock.now(), DAY));
        let (mut timer, mut due) = (tomorrow(&clock), after(clock.now(), RENEWAL_SECONDS));
        async move {
            loop {
                let _busy = timer.fired().await;
                if clock.now() >= due {
                    client.forget_connections();
                    match self.renew(&authority) {
                        Ok(()) => due = after(clock.now(), RENEWAL_SECONDS),
                        Err(error) => tracing::error!("the cluster's certificates were not renewed: {error}"),
                    }
                }
                timer = tomorrow(&clock);
            }
        }
    }

    fn renew(&self, authority: &Authority) -> Result<(), Error> {
        let issued = authority.issue_for_server(self.addresses.iter().copied())?;
        self.serving.replace(issued.certificate_der(), &issued.key_der()).map_err(Error::new)?;
        self.kubeconfig.latest().next.set(Box::new(edition(authority, &self.url)?)).map_err(Error::new)
    }
}

fn edition(authority: &Authority, url: &str) -> Result<Edition, Error> {
    Ok(Edition {
        text: kubeconfig::render(url, authority, &authority.issue_for_administrator()?),
        next: SetOnce::new(),
    })
}
