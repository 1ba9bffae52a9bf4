#include <rdmapin/queue_pairs.hpp>
#include <set>

#include "queue_pairs/connection.hpp"
#include "support/fixtures.hpp"
#include "support/text.hpp"

#if __has_include(<rdma/rdma_cma.h>)
#include <rdma/rdma_cma.h>
#endif

namespace rdmapin::test {
namespace {

constexpr int kRetryFields = kRtrRetryFields | kRtsRetryFields;

testing::AssertionResult says(std::string_view part) { return mentions(last_error_text(), part); }

ibv_qp_attr sound_attributes() {
  return {.min_rnr_timer = 12, .timeout = 18, .retry_cnt = 7, .rnr_retry = 7};
}

TEST(Attributes, NoRnrRetriesAreRefusedWithTheReason) {
  ibv_qp_attr attributes = sound_attributes();
  EXPECT_TRUE(check_qp_attr(attributes, kRetryFields));
  attributes.rnr_retry = 0;
  EXPECT_TRUE(
      failed_with(rdmapin_check_qp_attr(&attributes, kRetryFields), -EINVAL, "odp-rnr-retry"));
  EXPECT_TRUE(says("page fault"));
  EXPECT_STREQ(rdmapin_last_error()->remedy, "set rnr_retry to 7");
}

TEST(Attributes, OneRefusalNamesEveryTrap) {
  EXPECT_EQ(check_qp_attr({}, kRetryFields).error().remedy,
            "set rnr_retry to 7, retry_cnt to 7, timeout to 14, min_rnr_timer to 12");
}

TEST(Attributes, OnlyUnsafeValuesInTheMaskAreCorrected) {
  struct Field {
    std::uint8_t ibv_qp_attr::*member;
    int mask;
    const char* name;
    unsigned largest, safe;
  };
  for (const Field& field : {
           Field{&ibv_qp_attr::rnr_retry, IBV_QP_RNR_RETRY, "rnr_retry", 7, 7},
           Field{&ibv_qp_attr::retry_cnt, IBV_QP_RETRY_CNT, "retry_cnt", 7, 7},
           Field{&ibv_qp_attr::timeout, IBV_QP_TIMEOUT, "timeout", 31, 14},
           Field{&ibv_qp_attr::min_rnr_timer, IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", 31, 12},
       }) {
    for (unsigned value = 0; value < 256; ++value) {
      SCOPED_TRACE(testing::Message() << field.name << " " << value);
      const bool unsafe = value == 0 || value > field.largest;
      ibv_qp_attr attributes = sound_attributes();
      attributes.*field.member = static_cast<std::uint8_t>(value);
      ASSERT_EQ(correct_qp_attr(attributes, ~field.mask)->count, 0U);
      ASSERT_EQ(!check_qp_attr(attributes, field.mask), unsafe);

      const auto made = correct_qp_attr(attributes, kRetryFields);
      ASSERT_EQ(made->count, unsafe ? 1U : 0U);
      ASSERT_EQ(attributes.*field.member, unsafe ? field.safe : value);
      ASSERT_TRUE(check_qp_attr(attributes, kRetryFields));
      if (!unsafe) continue;
      EXPECT_STREQ(made->items[0].field, field.name);
      EXPECT_STREQ(made->items[0].cause, "odp-rnr-retry");
      EXPECT_EQ(made->items[0].was, value);
      EXPECT_EQ(made->items[0].now, field.safe);
    }
  }
}

TEST(Attributes, BadArgumentsChangeNothing) {
  ibv_qp_attr attributes{};
  rdmapin_corrections unsized{};
  for (const int code :
       {rdmapin_correct_qp_attr(&attributes, kRetryFields, &unsized),
        rdmapin_check_qp_attr(nullptr, 0), rdmapin_correct_qp_attr(nullptr, 0, nullptr),
        rdmapin_check_conn_param(nullptr, RDMAPIN_CM_ACCEPT),
        rdmapin_correct_conn_param(nullptr, RDMAPIN_CM_ACCEPT, nullptr)}) {
    EXPECT_EQ(code, -EINVAL);
  }
  EXPECT_EQ(attributes.rnr_retry, 0);
}

#if __has_include(<rdma/rdma_cma.h>)
TEST(ConnectionParameters, ConnectingNeedsBothCounts) {
  rdma_conn_param parameters{.initiator_depth = 3};
  EXPECT_TRUE(failed_with(rdmapin_check_conn_param(&parameters, RDMAPIN_CM_CONNECT), -EINVAL,
                          "odp-rnr-retry"));
  EXPECT_TRUE(says("the peer's queue pair"));
  EXPECT_EQ(correct_conn_param(parameters, CmCall::connect)->count, 2U);
  EXPECT_EQ(parameters.rnr_retry_count, 7);
  EXPECT_EQ(parameters.retry_count, 7);
  EXPECT_EQ(parameters.initiator_depth, 3);
  EXPECT_TRUE(check_conn_param(parameters, CmCall::connect));
}

TEST(ConnectionParameters, AcceptingNeedsOnlyTheRnrCount) {
  rdma_conn_param parameters{};
  EXPECT_FALSE(check_conn_param(parameters, CmCall::accept));
  EXPECT_TRUE(succeeded(rdmapin_correct_conn_param(&parameters, RDMAPIN_CM_ACCEPT, nullptr)));
  EXPECT_EQ(parameters.rnr_retry_count, 7);
  EXPECT_EQ(parameters.retry_count, 0);
}

TEST(ConnectionParameters, AnUnknownCallIsRefused) {
  const rdma_conn_param parameters{};
  EXPECT_TRUE(failed_with(rdmapin_check_conn_param(&parameters, 0), -EINVAL, "invalid-argument"));
}
#else
TEST(ConnectionParameters, AreChecked) { GTEST_SKIP() << "librdmacm's header is not installed"; }
#endif

Result<CompletionSummary> check(const std::vector<ibv_wc>& batch) {
  return check_completions(batch.data(), static_cast<int>(batch.size()));
}

ibv_wc completion(ibv_wc_status status, std::uint32_t queue_pair = 17) {
  return {.wr_id = 42, .status = status, .vendor_err = 0x88, .qp_num = queue_pair};
}

TEST(Completions, SuccessesAndEmptyBatchesPass) {
  EXPECT_TRUE(succeeded(rdmapin_check_completions(nullptr, 0, nullptr)));
  const auto summary = check({completion(IBV_WC_SUCCESS), completion(IBV_WC_SUCCESS)});
  EXPECT_TRUE(summary);
  EXPECT_EQ(summary->index, 2U);
}

TEST(Completions, TheFirstRealErrorIsFoundBehindFlushes) {
  const auto summary = check({completion(IBV_WC_SUCCESS), completion(IBV_WC_WR_FLUSH_ERR),
                              completion(IBV_WC_LOC_PROT_ERR), completion(IBV_WC_WR_FLUSH_ERR, 18),
                              completion(IBV_WC_RETRY_EXC_ERR, 19)});
  EXPECT_EQ(summary.code(), -EIO);
  EXPECT_EQ(summary->index, 2U);
  EXPECT_EQ(summary->errors, 2U);
  EXPECT_EQ(summary->flushes, 2U);
  EXPECT_TRUE(says("IBV_WC_LOC_PROT_ERR (status 4, wr_id 42, queue pair 17, vendor_err 0x88)"));
  EXPECT_TRUE(says("consequence: 1; flushed on other queue pairs: 1; further errors: 1"));
}

TEST(Completions, EveryStatusHasItsOwnNameAndARemedy) {
  std::set<std::string> names;
  for (int status = 1; status <= IBV_WC_TM_RNDV_INCOMPLETE; ++status) {
    if (status == IBV_WC_WR_FLUSH_ERR) continue;
    const Error error = check({completion(static_cast<ibv_wc_status>(status))}).error();
    ASSERT_TRUE(mentions(error.message, "IBV_WC_"));
    EXPECT_TRUE(names.insert(error.message.substr(0, error.message.find('('))).second);
    EXPECT_FALSE(error.remedy.empty());
  }
}

TEST(Completions, AStatusFromANewerDriverIsStillAnError) {
  ibv_wc failed{};
  const int status = 1000;
  std::memcpy(&failed.status, &status, sizeof status);
  EXPECT_TRUE(failed_with(rdmapin_check_completions(&failed, 1, nullptr), -EIO, "unknown"));
  EXPECT_TRUE(says("status 1000"));
}

TEST(Completions, AFailedPollOrAMissingBatchIsRefused) {
  const ibv_wc unread{};
  EXPECT_TRUE(
      failed_with(rdmapin_check_completions(&unread, -1, nullptr), -EINVAL, "invalid-argument"));
  EXPECT_TRUE(
      failed_with(rdmapin_check_completions(nullptr, 1, nullptr), -EINVAL, "invalid-argument"));
}

class RealQueuePairs : public testing::Test {
 protected:
  void SetUp() override {
    device_ = open_or_skip("verbs");
    if (!device_) return;
    ibv_pd* pd = nullptr;
    must(rdmapin_device_pd(device_.get(), &pd));
    if (!find_own_address(pd->context, address_)) GTEST_SKIP() << "port 1 has no IPv4 RoCE address";
    cache_ = std::make_unique<Cache>(device_.get());
    sender = std::make_unique<Endpoint>(pd);
    receiver = std::make_unique<Endpoint>(pd);
  }

  void connect(const ibv_qp_attr& attributes) {
    sender->connect(*receiver, address_, attributes);
    receiver->connect(*sender, address_, sound_attributes());
  }

  Lease lease(std::size_t page, std::uint32_t flags) const {
    return cache_->acquire(buffer_.page(page).first(64), flags | RDMAPIN_EXACT);
  }

 private:
  Mapping buffer_{pages(2)};
  OwnedDevice device_;
  std::unique_ptr<Cache> cache_;
  ibv_ah_attr address_{};

 protected:
  std::unique_ptr<Endpoint> sender, receiver;
};

TEST_F(RealQueuePairs, WithoutRnrRetriesAnUnreadyReceiverBreaksTheConnection) {
  ibv_qp_attr attributes = sound_attributes();
  attributes.rnr_retry = 0;
  connect(attributes);
  const Lease message = lease(0, 0);
  sender->post(IBV_WR_SEND, {&message});
  EXPECT_TRUE(failed_with(check(sender->await(1)).code(), -EIO, "odp-rnr-retry"));
  EXPECT_TRUE(says("IBV_WC_RNR_RETRY_EXC_ERR"));
  EXPECT_TRUE(says("rdmapin_prefetch"));
}

TEST_F(RealQueuePairs, CorrectedAttributesWaitForTheReceiver) {
  ibv_qp_attr attributes = sound_attributes();
  attributes.rnr_retry = 0;
  ASSERT_TRUE(correct_qp_attr(attributes, kRetryFields));
  connect(attributes);
  const Lease message = lease(0, 0);
  const Lease landing = lease(1, RDMAPIN_LOCAL_WRITE);
  sender->post(IBV_WR_SEND, {&message});
  ASSERT_TRUE(stays([&] { return sender->is_quiet(); }));
  receiver->post_receive(landing);
  EXPECT_TRUE(succeeded(check(sender->await(1)).code()));
  EXPECT_TRUE(succeeded(check(receiver->await(1)).code()));
}

TEST_F(RealQueuePairs, ARemoteAccessErrorIsSingledOutFromItsFlushes) {
  connect(sound_attributes());
  const Lease open = lease(0, RDMAPIN_REMOTE_WRITE);
  const Lease closed = lease(1, 0);
  sender->post(IBV_WR_RDMA_WRITE, {&open, &closed, &open, &open});
  const auto summary = check(sender->await(4));
  EXPECT_EQ(summary.code(), -EIO);
  EXPECT_EQ(summary->index, 1U);
  EXPECT_EQ(summary->flushes, 2U);
  EXPECT_TRUE(says("IBV_WC_REM_ACCESS_ERR (status 10, wr_id 1,"));
  EXPECT_TRUE(says("flushed as a consequence: 2"));
}

TEST_F(RealQueuePairs, OnlyFlushesSayWhereToLookNext) {
  connect(sound_attributes());
  const Lease landing = lease(0, RDMAPIN_LOCAL_WRITE);
  for (int i = 0; i < 3; ++i) receiver->post_receive(landing);
  receiver->close();
  const auto summary = check(receiver->await(3));
  EXPECT_TRUE(failed_with(summary.code(), -ECANCELED, "flush-after-error"));
  EXPECT_EQ(summary->index, 0U);
  for (const char* part : {"only flushes: 3 of 3", "the peer", "asynchronous events",
                           "touched too early", "rdmapin_prefetch"}) {
    EXPECT_TRUE(says(part));
  }
}

}  // namespace
}  // namespace rdmapin::test
