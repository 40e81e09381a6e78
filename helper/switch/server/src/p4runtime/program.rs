//! A loaded pipeline, and the reads and writes of its entities.

use super::common::proto::packet_replication_engine_entry::Type as Replication;
use super::common::proto::{self, entity::Entity, update::Type};
use super::common::{Result, on_pipeline, refuse};
use super::counters;
use super::schema::Schema;
use super::sessions::Sessions;
use super::tables::Tables;
use anyhow::Context;
use maelstrom_swx::{Handle, Pipeline, spec::Spec};

const SUPPORTED: &str = "this switch has only table entries, counters and clone sessions";

pub struct Program {
    pub config: proto::ForwardingPipelineConfig,
    schema: Schema,
    tables: Tables,
    sessions: Sessions,
}

impl Program {
    /// Whatever runs on the switch meanwhile is not disturbed.
    pub fn build(config: proto::ForwardingPipelineConfig) -> anyhow::Result<(Self, Pipeline)> {
        let text = str::from_utf8(&config.p4_device_config);
        let spec = Spec::parse(text.context("the device config is not the text of a spec")?)?;
        let p4info = config.p4info.as_ref().context("the config has no P4Info")?;
        let program = Self {
            schema: Schema::bind(p4info, &spec)?,
            config,
            tables: Tables::default(),
            sessions: Sessions::default(),
        };
        Ok((program, Pipeline::build(spec)?))
    }

    /// Returns a result for each update. Those to tables take effect together.
    pub fn write(&mut self, switch: &Handle, updates: &[proto::Update]) -> Vec<Result<()>> {
        let before = self.tables.clone();
        let mut results: Vec<_> = updates.iter().map(|u| self.update(switch, u)).collect();
        let changes = self.tables.take_changes(&self.schema);
        if !changes.is_empty()
            && let Err(status) = on_pipeline(switch, move |pipeline| pipeline.commit(&changes))
        {
            self.tables = before;
            for (update, result) in updates.iter().zip(&mut results) {
                if result.is_ok() && matches!(entity(update), Some(Entity::TableEntry(_))) {
                    *result = Err(status.clone());
                }
            }
        }
        results
    }

    fn update(&mut self, switch: &Handle, update: &proto::Update) -> Result<()> {
        let (kind @ (Type::Insert | Type::Modify | Type::Delete), Some(entity)) =
            (update.r#type(), entity(update))
        else {
            refuse!(InvalidArgument, "an update needs a type and an entity");
        };
        match entity {
            Entity::TableEntry(entry) => self.tables.write(&self.schema, kind, entry),
            Entity::CounterEntry(entry) => counters::write(switch, &self.schema, kind, entry),
            other => self.sessions.write(switch, kind, session(other)?),
        }
    }

    pub fn read(&self, switch: &Handle, filter: &proto::Entity) -> Result<Vec<proto::Entity>> {
        fn wrap<T>(found: Vec<T>, kind: impl Fn(T) -> Entity) -> Vec<proto::Entity> {
            let entities = found.into_iter().map(|item| Some(kind(item)));
            entities.map(|entity| proto::Entity { entity }).collect()
        }
        Ok(match &filter.entity {
            None => refuse!(InvalidArgument, "an entity is empty"),
            Some(Entity::TableEntry(filter)) => {
                wrap(self.tables.read(&self.schema, filter)?, Entity::TableEntry)
            }
            Some(Entity::CounterEntry(filter)) => {
                let found = counters::read(switch, &self.schema, filter)?;
                wrap(found, Entity::CounterEntry)
            }
            Some(other) => wrap(self.sessions.read(session(other)?)?, |entry| {
                Entity::PacketReplicationEngineEntry(proto::PacketReplicationEngineEntry {
                    r#type: Some(Replication::CloneSessionEntry(entry)),
                })
            }),
        })
    }
}

fn entity(update: &proto::Update) -> Option<&Entity> {
    update.entity.as_ref()?.entity.as_ref()
}

fn session(entity: &Entity) -> Result<&proto::CloneSessionEntry> {
    match entity {
        Entity::PacketReplicationEngineEntry(proto::PacketReplicationEngineEntry {
            r#type: Some(Replication::CloneSessionEntry(entry)),
        }) => Ok(entry),
        _ => refuse!(Unimplemented, "{SUPPORTED}"),
    }
}
