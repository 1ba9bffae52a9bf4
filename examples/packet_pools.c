/* Send and receive pools in the style of libvma: MTU-sized buffers that are registered once, on all
 * devices, so that any buffer can go through any port. The devices are the host's cards, if it has
 * any, and two stand-ins, which carry the packets.
 *
 *   cc packet_pools.c $(pkg-config --cflags --libs rdmapin liburing libibverbs) */
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <rdmapin/pool.h>

#include "stand_in_card.h"

/* The counts stand for VMA_TX_BUFS and VMA_RX_BUFS. Each device pins the buffers again. */
enum { TX_BUFS = 32, RX_BUFS = 32, MTU = 1500, PACKETS = 100, STAND_INS = 2, MAX_DEVICES = 16 };

struct stack {
  rdmapin_device* devices[MAX_DEVICES];
  size_t device_count;
  rdmapin_cache* cache;
  rdmapin_pool *tx, *rx;
};

/* A stack that has its own protection domains calls rdmapin_device_from_pd for each. */
static void open_cards(struct stack* self) {
  int count = 0;
  struct ibv_device** cards = ibv_get_device_list(&count);
  if (cards == NULL) return;
  for (int index = 0; index < count && self->device_count < MAX_DEVICES; ++index) {
    char name[sizeof "verbs:" + IBV_SYSFS_NAME_MAX];
    (void)snprintf(name, sizeof name, "verbs:%s", ibv_get_device_name(cards[index]));
    if (rdmapin_device_open(name, &self->devices[self->device_count]) == 0) {
      ++self->device_count;
    } else {
      printf("left out: %s\n", rdmapin_last_error()->message);
    }
  }
  ibv_free_device_list(cards);
}

/* RDMAPIN_PAGES_AUTO falls back from huge pages, as VMA_MEM_ALLOC_TYPE=2 does. */
static rdmapin_pool* make_pool(rdmapin_cache* cache, uint64_t buffers, uint32_t rights) {
  const rdmapin_pool_options options = {.struct_size = sizeof options,
                                        .buffer_size = MTU,
                                        .buffers = buffers,
                                        .rights = rights,
                                        .pages = RDMAPIN_PAGES_AUTO};
  rdmapin_pool* pool = NULL;
  check_rdmapin(rdmapin_pool_create(cache, &options, &pool));
  return pool;
}

/* A get gives the keys on device 0, and the port's may differ. */
static rdmapin_segment take_buffer(rdmapin_pool* pool, size_t port) {
  rdmapin_segment buffer;
  check_rdmapin(rdmapin_pool_get(pool, 0, &buffer));
  check_rdmapin(rdmapin_pool_segment(pool, buffer.addr, port, &buffer));
  return buffer;
}

static void send_packet(const struct stack* self, size_t port, size_t number) {
  const rdmapin_segment posted = take_buffer(self->rx, port);
  const rdmapin_segment packet = take_buffer(self->tx, port);
  fill(packet.addr, MTU, number);
  transfer(self->devices[port], &packet, &posted, MTU);
  check_rdmapin(rdmapin_pool_put(self->tx, packet.addr)); /* on the send's completion */
  expect_bytes(posted.addr, MTU, number, "receive");
  check_rdmapin(rdmapin_pool_put(self->rx, posted.addr)); /* once the program has read it */
}

static void show_keys(const struct stack* self) {
  for (size_t port = 0; port < self->device_count; ++port) {
    rdmapin_device_info info = {.struct_size = sizeof info};
    check_rdmapin(rdmapin_device_query(self->devices[port], &info));
    const rdmapin_segment buffer = take_buffer(self->rx, port);
    printf("device %zu, %s: receives have lkey %" PRIu64 "\n", port, info.name, buffer.keys.lkey);
    check_rdmapin(rdmapin_pool_put(self->rx, buffer.addr));
  }
}

int main(void) {
  struct stack self = {0};
  while (self.device_count < STAND_INS) self.devices[self.device_count++] = open_stand_in();
  open_cards(&self);
  check_rdmapin(rdmapin_cache_create(self.devices, self.device_count, NULL, &self.cache));
  self.tx = make_pool(self.cache, TX_BUFS, 0);
  self.rx = make_pool(self.cache, RX_BUFS, RDMAPIN_LOCAL_WRITE);
  show_keys(&self);

  for (size_t number = 0; number < PACKETS; ++number)
    send_packet(&self, number % STAND_INS, number);
  printf("%d packets arrived intact, with %" PRIu64 " registrations on each device\n", PACKETS,
         stats_of(self.cache).registrations / self.device_count);

  check_rdmapin(rdmapin_pool_destroy(self.rx));
  check_rdmapin(rdmapin_pool_destroy(self.tx));
  check_rdmapin(rdmapin_cache_destroy(self.cache));
  for (size_t port = 0; port < self.device_count; ++port) {
    check_rdmapin(rdmapin_device_close(self.devices[port]));
  }
  return EXIT_SUCCESS;
}
