/* Two processes, connected by rdma_cm, do an RDMA write and an RDMA read through rdmapin's keys.
 *
 *   cc verbs_peers.c $(pkg-config --cflags --libs rdmapin librdmacm libibverbs)
 *   ./a.out ADDRESS    (an IP address of one of this host's RDMA ports) */
#include <arpa/inet.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <rdmapin/verbs.h>
#include <string.h>

#include "two_processes.h"

enum { PORT_CHARS = 8 };

struct connection {
  struct rdma_cm_id* id;
  rdmapin_device* device;
  rdmapin_cache* cache;
};

static void check(int status, const char* call) {
  if (status != 0) die(call, strerror(status > 0 ? status : errno));
}

static struct rdma_cm_id* make_endpoint(const char* address, const char* port, int flags) {
  const struct rdma_addrinfo hints = {.ai_flags = flags | RAI_NUMERICHOST,
                                      .ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* found = NULL;
  if (rdma_getaddrinfo(address, port, &hints, &found) != 0) {
    die("rdma_getaddrinfo", "give a numeric IP address of one of this host's RDMA ports");
  }
  struct ibv_qp_init_attr queues = {
      .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .sq_sig_all = 1};
  struct rdma_cm_id* id = NULL;
  check(rdma_create_ep(&id, found, NULL, &queues), "rdma_create_ep (is that an RDMA port?)");
  rdma_freeaddrinfo(found);
  return id;
}

static struct rdma_conn_param parameters(void) {
  /* With the first two at 0, as they are by default, RDMA reads fail. */
  return (struct rdma_conn_param){
      .responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7};
}

/* Keys work only in the queue pair's protection domain, so rdmapin borrows that one. */
static void open_cache(struct connection* self) {
  check_rdmapin(rdmapin_device_from_pd(self->id->pd, &self->device));
  check_rdmapin(rdmapin_cache_create(&self->device, 1, NULL, &self->cache));
}

/* The regions go before the domain that they are in. */
static void close_connection(const struct connection* self) {
  rdma_disconnect(self->id);
  check_rdmapin(rdmapin_cache_destroy(self->cache));
  check_rdmapin(rdmapin_device_close(self->device));
  rdma_destroy_ep(self->id);
}

static void own(int channel, const char* address) {
  struct rdma_cm_id* listener = make_endpoint(address, "0", RAI_PASSIVE);
  check(rdma_listen(listener, 1), "rdma_listen");
  char port[PORT_CHARS] = "";
  (void)snprintf(port, sizeof port, "%d", ntohs(rdma_get_src_port(listener)));
  tell(channel, port, sizeof port);

  struct connection self = {0};
  struct rdma_conn_param accepted = parameters();
  check(rdma_get_request(listener, &self.id), "rdma_get_request");
  check(rdma_accept(self.id, &accepted), "rdma_accept");
  open_cache(&self);

  unsigned char* buffer = make_buffer(OWNERS_SEED);
  rdmapin_lease lease = offer_buffer(channel, self.cache, buffer);

  char done = 0;
  hear(channel, &done, 1);
  check_rdmapin(rdmapin_release(&lease));
  expect_half(buffer, 0, PEERS_SEED, "RDMA write");

  free(buffer);
  close_connection(&self);
  rdma_destroy_ep(listener);
}

static void transfer(const void* context, bool reading, unsigned char* buffer, size_t start,
                     struct offer offer) {
  const struct connection* self = context;
  rdmapin_lease lease;
  const uint32_t rights = reading ? RDMAPIN_LOCAL_WRITE : 0;
  check_rdmapin(rdmapin_acquire(self->cache, buffer + start, HALF, rights, &lease));

  struct ibv_sge local = {(uintptr_t)lease.first.addr, HALF, (uint32_t)lease.first.keys.lkey};
  struct ibv_send_wr request = {.sg_list = &local,
                                .num_sge = 1,
                                .opcode = reading ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                                .wr.rdma = {offer.remote_addr + start, (uint32_t)offer.rkey}};
  struct ibv_send_wr* refused = NULL;
  check(ibv_post_send(self->id->qp, &request, &refused), "ibv_post_send");

  struct ibv_wc completion;
  int count = 0;
  while ((count = ibv_poll_cq(self->id->send_cq, 1, &completion)) == 0) usleep(100);
  if (count < 0) die("ibv_poll_cq", "failed");
  if (completion.status != IBV_WC_SUCCESS) die("completion", ibv_wc_status_str(completion.status));

  /* Only now has the card finished with the memory. */
  check_rdmapin(rdmapin_release(&lease));
}

static void visit(int channel, const char* address) {
  char port[PORT_CHARS];
  hear(channel, port, sizeof port);
  struct connection self = {.id = make_endpoint(address, port, 0)};
  struct rdma_conn_param wanted = parameters();
  check(rdma_connect(self.id, &wanted), "rdma_connect");
  open_cache(&self);
  write_and_read(channel, transfer, &self, "RDMA read");
  close_connection(&self);
}

int main(int count, char** arguments) {
  if (count != 2)
    die("usage", "verbs_peers ADDRESS, an IP address of one of this host's RDMA ports");
  return run_both(own, visit, arguments[1]);
}
