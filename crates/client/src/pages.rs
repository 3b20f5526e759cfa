//! Reads a collection from any cluster, and holds one page of it at a time.

use anyhow::{Context, Result, ensure};
use coracle_api::Shape;
use coracle_api::core::v1::PodList;
use coracle_object::schema::Record;
use coracle_object::{Map, Value};
use http::{Request, header};
use kube::Client;
use kube::client::Body;

use crate::remote::{self, Refusal};

/// Where a page starts.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Position {
    #[default]
    Latest,
    /// The start of the list as it was at this resource version.
    Revision(String),
    Token(String),
}

pub struct Pages<'a> {
    client: &'a Client,
    url: String,
    accepted: &'static str,
    record: Option<&'static Record>,
    size: usize,
    /// `None` after the last page.
    position: Option<Position>,
    has_slipped: bool,
}

impl<'a> Pages<'a> {
    /// `url` may have a query.
    pub fn new(client: &'a Client, url: impl Into<String>) -> Self {
        let (url, position) = (url.into(), Some(Position::Latest));
        Self { client, url, accepted: "application/json", record: None, size: 500, position, has_slipped: false }
    }

    /// For lists that are `L`. Protobuf is half the size, and far quicker to make and to read.
    pub fn in_protobuf<L: Shape>(self) -> Self {
        Self { record: Some(L::RECORD), ..self.accepting("application/vnd.kubernetes.protobuf, application/json") }
    }

    pub fn accepting(self, accepted: &'static str) -> Self {
        Self { accepted, ..self }
    }

    pub fn of_size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    pub fn starting_at(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }

    /// Where the next page starts, if there is one.
    pub fn position(&self) -> Option<&Position> {
        self.position.as_ref()
    }

    /// Whether the cluster forgot the moment that was being read, so that the rest is of a later one.
    pub fn has_slipped(&self) -> bool {
        self.has_slipped
    }

    pub async fn next(&mut self) -> Result<Option<Map>> {
        while let Some(position) = self.position.take() {
            let error = match self.fetch(&position).await {
                Ok(page) => {
                    let token = *PodList::of(&page).metadata().continue_();
                    self.position = (!token.is_empty()).then(|| Position::Token(token.to_owned()));
                    ensure!(self.position != Some(position), "the list gives the same page again and again");
                    return Ok(Some(page));
                }
                Err(error) => error,
            };
            // A list that outlives its snapshot is offered a token that goes on from the same place in the present one.
            let offer = error.downcast_ref::<Refusal>().filter(|it| it.code == 410).map(|it| &it.continue_token);
            self.position = Some(match (position, offer) {
                (Position::Token(old), Some(newer)) if !newer.is_empty() && old != *newer => {
                    Position::Token(newer.clone())
                }
                (Position::Revision(_), Some(_)) => Position::Latest,
                _ => return Err(error),
            });
            self.has_slipped = true;
        }
        Ok(None)
    }

    pub async fn for_each(mut self, mut visit: impl FnMut(&Map)) -> Result<()> {
        while let Some(page) = self.next().await? {
            let items = page.get("items").and_then(Value::as_list).unwrap_or_default();
            items.iter().filter_map(Value::as_map).for_each(&mut visit);
        }
        Ok(())
    }

    async fn fetch(&self, position: &Position) -> Result<Map> {
        let request = Request::get(self.url_at(position)).header(header::ACCEPT, self.accepted).body(Body::empty())?;
        let body = remote::whole(remote::exchange(self.client, request).await?).await?;
        let page = remote::decode(&body, self.record).context("the reply cannot be read")?;
        ensure!(body.starts_with(remote::PROTOBUF) || page.contains_key("kind"), "the reply is not a list");
        Ok(page)
    }

    fn url_at(&self, position: &Position) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("limit", &self.size.to_string());
        match position {
            Position::Latest => &mut query,
            Position::Revision(at) => {
                query.extend_pairs([("resourceVersion", &**at), ("resourceVersionMatch", "Exact")])
            }
            Position::Token(token) => query.append_pair("continue", token),
        };
        format!("{}{}{}", self.url, if self.url.contains('?') { '&' } else { '?' }, query.finish())
    }
}
