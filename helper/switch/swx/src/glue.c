/* The calls that need DPDK's structures or inline functions. Here the C compiler checks them
 * against the installed release, and Rust sees only numbers, strings and opaque pointers. */

#include <stdlib.h>
#include <string.h>

#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_swx_ctl.h>
#include <rte_swx_pipeline.h>
#include <rte_swx_table_em.h>

int glue_errno(void) { return rte_errno; }

/* The pipeline's only ports: one packet goes in, and comes out sent or dropped. */

enum { IDLE, OFFERED, TAKEN, SENT, DROPPED };

struct exchange {
    uint8_t *buffer;
    uint32_t offset;
    uint32_t length;
    uint32_t state;
    /* DPDK's sixteen threads ask in turn. One gets every packet, so its state stays cached. */
    struct rte_swx_pkt *thread;
};

static void *port_create(void *exchange) { return exchange; }
static void port_free(void *port __rte_unused) {}

static int port_receive(void *port, struct rte_swx_pkt *packet) {
    struct exchange *exchange = port;
    if (!exchange->thread)
        exchange->thread = packet;
    if (exchange->state != OFFERED || packet != exchange->thread)
        return 0;
    exchange->state = TAKEN;
    packet->pkt = exchange->buffer;
    packet->offset = exchange->offset;
    packet->length = exchange->length;
    return 1;
}

static void port_send(void *port, struct rte_swx_pkt *packet) {
    struct exchange *exchange = port;
    exchange->offset = packet->offset;
    exchange->length = packet->length;
    exchange->state = SENT;
}

static void port_drop(void *port, struct rte_swx_pkt *packet __rte_unused) {
    ((struct exchange *)port)->state = DROPPED;
}

/* DPDK insists on these. The loader refuses `mirror`, and nothing reads port statistics. */
static void no_fast_clone(void *port __rte_unused, struct rte_swx_pkt *packet __rte_unused) {}
static void no_clone(void *port __rte_unused, struct rte_swx_pkt *packet __rte_unused,
                     uint32_t length __rte_unused) {}
static void no_in_stats(void *port __rte_unused, struct rte_swx_port_in_stats *s __rte_unused) {}
static void no_out_stats(void *port __rte_unused, struct rte_swx_port_out_stats *s __rte_unused) {}

int glue_ports(struct rte_swx_pipeline *p, struct exchange *exchange) {
    struct rte_swx_port_in_ops in = {
        .create = port_create, .free = port_free, .pkt_rx = port_receive, .stats_read = no_in_stats,
    };
    struct rte_swx_port_out_ops out = {
        .create = port_create, .free = port_free, .pkt_tx = port_send, .stats_read = no_out_stats,
        .pkt_fast_clone_tx = no_fast_clone, .pkt_clone_tx = no_clone,
    };
    struct rte_swx_port_out_ops drop = out;
    drop.pkt_tx = port_drop;
    return rte_swx_pipeline_port_in_type_register(p, "offer", &in)
        ?: rte_swx_pipeline_port_out_type_register(p, "send", &out)
        ?: rte_swx_pipeline_port_out_type_register(p, "drop", &drop)
        ?: rte_swx_pipeline_port_in_config(p, 0, "offer", exchange)
        ?: rte_swx_pipeline_port_out_config(p, 0, "send", exchange)
        ?: rte_swx_pipeline_port_out_config(p, 1, "drop", exchange);
}

/* Returns whether the packet was sent. */
int glue_process(struct rte_swx_pipeline *p, struct exchange *exchange) {
    exchange->state = OFFERED;
    while (exchange->state < SENT)
        rte_swx_pipeline_run(p, 16);
    return exchange->state == SENT;
}

/* Building and programming. */

int glue_struct(struct rte_swx_pipeline *p, const char *name, const char **names,
                const uint32_t *bits, uint32_t count) {
    struct rte_swx_field_params fields[count + 1];
    for (uint32_t i = 0; i < count; i++)
        fields[i] = (struct rte_swx_field_params){.name = names[i], .n_bits = bits[i]};
    return rte_swx_pipeline_struct_type_register(p, name, fields, count, 0);
}

/* DPDK's usual exact table hides cache misses by letting the other threads run, but they are idle. */
#define DIRECT_TABLE "direct"

int glue_table_types(struct rte_swx_pipeline *p) {
    return rte_swx_pipeline_table_type_register(p, DIRECT_TABLE, RTE_SWX_TABLE_MATCH_EXACT,
                                                &rte_swx_table_exact_match_unoptimized_ops);
}

int glue_table(struct rte_swx_pipeline *p, const char *name, const char **keys, const int *exact,
               uint32_t key_count, const char **actions, uint32_t action_count,
               const char *default_action, const char *default_arguments, uint32_t size) {
    struct rte_swx_match_field_params fields[key_count + 1];
    for (uint32_t i = 0; i < key_count; i++)
        fields[i] = (struct rte_swx_match_field_params){
            .name = keys[i],
            .match_type = exact[i] ? RTE_SWX_TABLE_MATCH_EXACT : RTE_SWX_TABLE_MATCH_WILDCARD,
        };
    struct rte_swx_pipeline_table_params params = {
        .fields = key_count ? fields : NULL,
        .n_fields = key_count,
        .action_names = actions,
        .n_actions = action_count,
        .default_action_name = default_action,
        .default_action_args = *default_arguments ? default_arguments : NULL,
    };
    return rte_swx_pipeline_table_config(p, name, &params, DIRECT_TABLE, NULL, size);
}

/* Schedules one change for the next commit. */
int glue_entry(struct rte_swx_ctl_pipeline *ctl, const char *table, const char *text, int remove) {
    struct rte_swx_table_entry *entry = rte_swx_ctl_pipeline_table_entry_read(ctl, table, text, NULL);
    if (!entry)
        return -EINVAL;
    int status = remove ? rte_swx_ctl_pipeline_table_entry_delete(ctl, table, entry)
                        : rte_swx_ctl_pipeline_table_entry_add(ctl, table, entry);
    free(entry->key);
    free(entry->key_mask);
    free(entry->action_data);
    free(entry);
    return status;
}

/* Ethernet devices, with one queue each way. */

#define BURST 32
#define MAX_MTU 9216

struct device {
    struct rte_mempool *pool;
    uint16_t id;
};

int glue_device_open(const char *name, struct device *device) {
    struct rte_eth_dev_info info;
    int status = rte_eth_dev_get_port_by_name(name, &device->id)
        ?: rte_eth_dev_info_get(device->id, &info);
    if (status)
        return status;

    uint16_t id = device->id;
    uint32_t longest = info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
    struct rte_eth_conf conf = {.rxmode.mtu = RTE_MIN(longest, (uint32_t)MAX_MTU)};
    if (conf.rxmode.mtu > info.max_mtu)
        conf.rxmode.mtu = info.max_mtu;
    /* What waits in the transmit ring is past the priority queues, so that ring is short. */
    uint16_t receive_ring = 2048, transmit_ring = 128;
    status = rte_eth_dev_configure(id, 1, 1, &conf)
        ?: rte_eth_dev_adjust_nb_rx_tx_desc(id, &receive_ring, &transmit_ring);
    if (status)
        return status;

    char pool[RTE_MEMPOOL_NAMESIZE];
    int socket = rte_eth_dev_socket_id(id);
    snprintf(pool, sizeof(pool), "port%u", id);
    /* Every frame fits one buffer, also with the shim or rounded down to a NIC's unit. */
    device->pool = rte_pktmbuf_pool_create(pool, receive_ring + transmit_ring + 8 * BURST, BURST, 0,
                                           RTE_PKTMBUF_HEADROOM + MAX_MTU + 1024, socket);
    if (!device->pool)
        return -rte_errno;
    status = rte_eth_rx_queue_setup(id, 0, receive_ring, socket, NULL, device->pool)
        ?: rte_eth_tx_queue_setup(id, 0, transmit_ring, socket, NULL)
        ?: rte_eth_dev_start(id)
        ?: rte_eth_promiscuous_enable(id);
    return status == -ENOTSUP ? 0 : status;
}

uint32_t glue_device_receive(const struct device *device,
                             void (*each)(void *, const uint8_t *, uint32_t), void *context) {
    struct rte_mbuf *frames[BURST];
    uint16_t count = rte_eth_rx_burst(device->id, 0, frames, BURST);
    for (uint16_t i = 0; i < count; i++)
        each(context, rte_pktmbuf_mtod(frames[i], uint8_t *), rte_pktmbuf_data_len(frames[i]));
    rte_pktmbuf_free_bulk(frames, count);
    return count;
}

/* Returns 0, -EAGAIN while the device has no room, or -EMSGSIZE. */
int glue_device_send(const struct device *device, const uint8_t *bytes, uint32_t length) {
    struct rte_mbuf *frame = rte_pktmbuf_alloc(device->pool);
    if (!frame)
        return -EAGAIN;
    int status = -EMSGSIZE;
    if (length <= rte_pktmbuf_tailroom(frame)) {
        memcpy(rte_pktmbuf_append(frame, length), bytes, length);
        status = rte_eth_tx_burst(device->id, 0, &frame, 1) ? 0 : -EAGAIN;
    }
    if (status)
        rte_pktmbuf_free(frame);
    return status;
}

uint64_t glue_device_missed(const struct device *device) {
    struct rte_eth_stats stats;
    return rte_eth_stats_get(device->id, &stats) ? 0 : stats.imissed + stats.rx_nombuf;
}
