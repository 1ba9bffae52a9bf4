/* Two processes do an fi_write and an fi_read through rdmapin's keys, on libfabric's tcp provider
 * over loopback. That provider checks keys, but pins nothing.
 *
 *   cc fabric_peers.c $(pkg-config --cflags --libs rdmapin libfabric) */
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdmapin/fabric.h>
#include <stdbool.h>
#include <string.h>

#include "two_processes.h"

enum { NAME_BYTES = 256 };

struct side {
  struct fi_info* info;
  struct fid_fabric* fabric;
  struct fid_domain* domain;
  struct fid_av* addresses;
  struct fid_cq* completions;
  struct fid_ep* endpoint;
  fi_addr_t other;
  rdmapin_device* device;
  rdmapin_cache* cache;
};

static void check(ssize_t status, const char* call) {
  if (status < 0) die(call, fi_strerror((int)-status));
}

static void open_domain(struct side* self, const char* provider) {
  struct fi_info* hints = fi_allocinfo();
  if (hints == NULL) die("fi_allocinfo", "out of memory");
  hints->caps = FI_RMA;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->fabric_attr->prov_name = strdup(provider);
  /* rdmapin follows whichever of these the provider keeps. */
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  check(fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, hints, &self->info),
        "fi_getinfo");
  fi_freeinfo(hints);
  check(fi_fabric(self->info->fabric_attr, &self->fabric, NULL), "fi_fabric");
  check(fi_domain(self->fabric, self->info, &self->domain, NULL), "fi_domain");
}

static void open_endpoint(struct side* self) {
  struct fi_av_attr table = {.type = FI_AV_TABLE, .count = 1};
  struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_CONTEXT};
  check(fi_av_open(self->domain, &table, &self->addresses, NULL), "fi_av_open");
  check(fi_cq_open(self->domain, &queue, &self->completions, NULL), "fi_cq_open");
  check(fi_endpoint(self->domain, self->info, &self->endpoint, NULL), "fi_endpoint");
  check(fi_ep_bind(self->endpoint, &self->addresses->fid, 0), "fi_ep_bind");
  check(fi_ep_bind(self->endpoint, &self->completions->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check(fi_enable(self->endpoint), "fi_enable");
}

static struct side open_side(int channel, const char* provider) {
  struct side self = {0};
  open_domain(&self, provider);
  open_endpoint(&self);

  char name[NAME_BYTES];
  size_t length = sizeof name;
  check(fi_getname(&self.endpoint->fid, name, &length), "fi_getname");
  tell(channel, name, length);
  hear(channel, name, sizeof name);
  if (fi_av_insert(self.addresses, name, 1, &self.other, 0, NULL) != 1)
    die("fi_av_insert", "failed");

  check_rdmapin(rdmapin_device_from_domain(self.domain, self.info, NULL, &self.device));
  check_rdmapin(rdmapin_cache_create(&self.device, 1, NULL, &self.cache));
  return self;
}

/* The regions go before the domain that they are in. */
static void close_side(const struct side* self) {
  check_rdmapin(rdmapin_cache_destroy(self->cache));
  check_rdmapin(rdmapin_device_close(self->device));
  check(fi_close(&self->endpoint->fid), "closing the endpoint");
  check(fi_close(&self->completions->fid), "closing the completion queue");
  check(fi_close(&self->addresses->fid), "closing the address vector");
  check(fi_close(&self->domain->fid), "closing the domain");
  check(fi_close(&self->fabric->fid), "closing the fabric");
  fi_freeinfo(self->info);
}

/* True once a transfer has completed. Reading the queue is also what moves the data. */
static bool progress(const struct side* self) {
  struct fi_cq_entry completion;
  const ssize_t count = fi_cq_read(self->completions, &completion, 1);
  if (count == -FI_EAGAIN) {
    usleep(100);
    return false;
  }
  struct fi_cq_err_entry error = {0};
  if (count == -FI_EAVAIL && fi_cq_readerr(self->completions, &error, 0) == 1) {
    die("completion", fi_strerror(error.err));
  }
  check(count, "fi_cq_read");
  return true;
}

static void own(int channel, const char* provider) {
  const struct side self = open_side(channel, provider);

  unsigned char* buffer = make_buffer(OWNERS_SEED);
  rdmapin_lease lease = offer_buffer(channel, self.cache, buffer);

  char done = 0;
  while (recv(channel, &done, 1, MSG_DONTWAIT) < 0) progress(&self);
  check_rdmapin(rdmapin_release(&lease));
  expect_half(buffer, 0, PEERS_SEED, "fi_write");

  free(buffer);
  close_side(&self);
}

static void transfer(const void* context, bool reading, unsigned char* buffer, size_t start,
                     struct offer offer) {
  const struct side* self = context;
  rdmapin_lease lease;
  check_rdmapin(rdmapin_acquire(self->cache, buffer + start, HALF,
                                reading ? RDMAPIN_LOCAL_WRITE : 0, &lease));

  const rdmapin_segment* local = &lease.first;
  const uint64_t remote = offer.remote_addr + start;
  for (;;) {
    const ssize_t status = reading ? fi_read(self->endpoint, local->addr, HALF, local->keys.desc,
                                             self->other, remote, offer.rkey, NULL)
                                   : fi_write(self->endpoint, local->addr, HALF, local->keys.desc,
                                              self->other, remote, offer.rkey, NULL);
    if (status == 0) break;
    if (status != -FI_EAGAIN) check(status, reading ? "fi_read" : "fi_write");
    progress(self);
  }
  while (!progress(self)) continue;

  /* Only now has the provider finished with the memory. */
  check_rdmapin(rdmapin_release(&lease));
}

static void visit(int channel, const char* provider) {
  const struct side self = open_side(channel, provider);
  write_and_read(channel, transfer, &self, "fi_read");
  close_side(&self);
}

int main(void) { return run_both(own, visit, "tcp"); }
