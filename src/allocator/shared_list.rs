//! Consistent lists for contested claims. All who wait share the next list.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::StoreError;
use crate::{
    k8s::namespaces::Namespaces,
    model::{config::Config, geometry::Blocks, holdings::Holdings, values::Values},
};

struct Question {
    blocks: Blocks,
    config: Arc<Config>,
    reply: oneshot::Sender<Result<Arc<Holdings>, StoreError>>,
}

pub struct SharedList(mpsc::UnboundedSender<Question>);

impl SharedList {
    pub fn start(namespaces: Namespaces) -> Self {
        let (questions, mut inbox) = mpsc::unbounded_channel::<Question>();
        let task = async move {
            let mut waiting = Vec::new();
            while inbox.recv_many(&mut waiting, usize::MAX).await > 0 {
                let answer = list(&namespaces, &waiting).await;
                waiting.drain(..).for_each(|question| drop(question.reply.send(answer.clone())));
            }
        };
        tokio::spawn(task);
        Self(questions)
    }

    /// At least the namespaces that hold the blocks of `values`, from a list that begins after this call.
    pub async fn holders_of(
        &self,
        values: &Values,
        config: Arc<Config>,
    ) -> Result<Arc<Holdings>, StoreError> {
        let blocks = config.geometry.held_by([values]);
        let (reply, answer) = oneshot::channel();
        drop(self.0.send(Question { blocks, config, reply }));
        answer.await.map_err(|_| StoreError::Stopped)?
    }
}

async fn list(namespaces: &Namespaces, questions: &[Question]) -> Result<Arc<Holdings>, StoreError> {
    let alike = questions.chunk_by(|a, b| Arc::ptr_eq(&a.config, &b.config));
    let wanted: Vec<(&Config, Blocks)> = alike
        .map(|questions| {
            (&*questions[0].config, questions.iter().flat_map(|question| &question.blocks).collect())
        })
        .collect();
    let mut holdings = Holdings::default();
    namespaces
        .for_each(|namespace| {
            let values = namespace.written.values();
            if wanted.iter().any(|(config, blocks)| !config.geometry.held_by([&values]).is_disjoint(blocks)) {
                holdings.insert(namespace);
            }
        })
        .await?;
    Ok(Arc::new(holdings))
}
