// Everything that does not depend on the architecture, in the order of a packet's way.
//
// `@in_hash` moves bits through a hash unit. Unlike an ALU, that takes them at any alignment and
// from containers of any size. And on Tofino 1 no table can run in the stages that another branch
// of an `if` spans, so long chains are not put under one: each table has its own condition.

#include "../shared/define.p4"
#include "../shared/size.p4"
#include "../shared/header.p4"
#include "types.p4"
#include "missing.p4"

#include "front/parser.p4"
#include "../shared/sites.p4"
#define SHARD_BY_HASH_UNIT
#include "../shared/shards.p4"
#include "../shared/steering.p4"
#include "../shared/exclusions.p4"
#include "front/measure.p4"
#include "front/wire.p4"
#include "front/channels.p4"
#include "front/credit.p4"
#include "front/layer.p4"
#include "front/ingress.p4"

#include "coder/inward.p4"
#include "coder/begin.p4"
#include "coder/split.p4"
#include "coder/egress.p4"

#include "coder/parser.p4"
#ifdef RESUBMITS
#include "coder/resume.p4"
#endif
#include "coder/steps.p4"
#include "coder/identify.p4"
#include "coder/rows.p4"
#include "coder/recipe.p4"
#include "coder/ledger.p4"
#include "coder/onward.p4"
#include "coder/ingress.p4"

#include "front/outward.p4"
#include "front/envelope.p4"
#include "front/egress.p4"
