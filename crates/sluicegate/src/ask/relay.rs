//! Carries another server's rounds of questions to this call's client.

use super::api::Ask;
use crate::error::{Error, Result};
use futures_util::TryFutureExt;
use futures_util::future::try_join_all;
use sluicegate_wire::{InputRequest, InputRequired, RawJson, RawObject, Relayed};
use std::time::Duration;

/// The pause before a round that the other server asks for with no question.
const ROUND_PAUSE: Duration = Duration::from_millis(100);

/// # Standing in front of another server
impl Ask {
    /// Calls `send` with `params`, and again with answers for as long as its result asks for input.
    /// `answer` gets each question with the number of its round, and will mostly [`relay`](Self::relay) it.
    ///
    /// A round that asked is kept like a [`memo`](Self::memo), so it is not sent again if this
    /// handler runs again.
    ///
    /// # Errors
    ///
    /// If `send` or `answer` fails, or the rounds never end.
    pub async fn relay_rounds<E: From<Error>, Sent, Answered>(
        &self,
        mut params: RawObject,
        send: impl Fn(RawObject) -> Sent,
        answer: impl Fn(usize, InputRequest) -> Answered,
    ) -> Result<Relayed, E>
    where
        Sent: Future<Output = Result<Relayed, E>>,
        Answered: Future<Output = Result<RawJson>>,
    {
        for number in 0..InputRequired::MAX_ROUNDS {
            let (memo, kept) = self.questions.memo(&format!("round {number}"));
            let round: InputRequired = match kept {
                Some(kept) => serde_json::from_str(kept.get()).map_err(Error::from)?,
                None => {
                    let result = send(params.clone()).await?;
                    let Some(round) = InputRequired::of(result.members()) else {
                        return Ok(result);
                    };
                    self.questions.keep_memo(memo, &round)?;
                    round
                }
            };
            let questions = round.questions();
            if questions.is_empty() {
                tokio::time::sleep(ROUND_PAUSE).await;
            }
            let asking = questions.into_iter().map(|question| {
                let key = question.key.clone();
                answer(number, question).map_ok(|answer| (key, answer))
            });
            let mut answers = RawObject::default();
            for (key, answer) in try_join_all(asking).await? {
                answers.insert(key, answer);
            }
            round.answer(answers, &mut params);
        }
        let rounds = InputRequired::MAX_ROUNDS;
        Err(Error::new(format!("The other server still needs input after {rounds} rounds.")).into())
    }
}
