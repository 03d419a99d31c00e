// AES-XTS, against the published vectors and OpenSSL.
#include <openssl/evp.h>

#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>

#include "offloads/blocks.h"
#include "offloads/xts_vectors.h"

namespace wick::testing {
namespace {

using Encrypting = AnyDevice;

Stream Encrypted(Stream data, const Stream& keys, size_t unit, uint64_t first_tweak) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context(
      EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  for (size_t at = 0; at < data.size(); at += unit) {
    const std::array<uint64_t, 2> tweak = {first_tweak + at / unit};
    int size = 0;
    EVP_EncryptInit_ex(context.get(), keys.size() == 32 ? EVP_aes_128_xts() : EVP_aes_256_xts(),
                       nullptr, keys.data(), fw::AsBytes(tweak).data());
    EVP_EncryptUpdate(context.get(), &data[at], &size, &data[at], static_cast<int>(unit));
  }
  return data;
}

// Up to 40 units precede the vector's own in the transfer, so the adapter must count the tweak up.
void ExpectVectors(Endpoint& alice, Endpoint& bob) {
  for (const XtsVector& vector : kXtsVectors) {
    const uint64_t before = std::min<uint64_t>(vector.unit, 40);
    Stream plain((before + 1) * 512);
    std::iota(plain.begin(), plain.end(), 0);
    const EncryptionKey key = Must(EncryptionKey::Create(alice.pd, FromHex(vector.keys)));
    Scattered mapped(alice, plain,
                     {.encryption = Encryption{.key = &key, .first_tweak = vector.unit - before}});
    const Stream wire = Sent(alice, mapped.key, plain.size(), bob);
    EXPECT_EQ(Stream(wire.end() - 512, wire.end()), FromHex(vector.ciphertext));
    mapped.Store(Stream(plain.size()));
    Deliver(bob, wire, mapped.key);
    EXPECT_EQ(mapped.contents(), plain);
  }
}

TEST_F(Encrypting, CiphertextIsThatOfThePublishedVectors) {
  auto [alice, bob] = Pair({kForBlockKeys.qp, {.mtu = 256}});
  ExpectVectors(alice, bob);
}

TEST_F(Encrypting, MemoryMayBeTheEncryptedSide) {
  auto [alice, bob] = Pair(kForBlockKeys);
  const Stream keys = RandomStream(64, 1), plain = RandomStream(3 * 4096, 2);
  const EncryptionKey key = Must(EncryptionKey::Create(bob.pd, keys));
  const Scattered disk(
      bob, Stream(plain.size()),
      {.encryption = Encryption{
           .key = &key, .unit_bytes = 4096, .first_tweak = 9, .is_plain_in_memory = false}});
  Deliver(alice, plain, disk.key);
  EXPECT_EQ(disk.contents(), Encrypted(plain, keys, 4096, 9));
}

TEST_F(Encrypting, FieldsLieInsideTheCiphertextOrAfterIt) {
  auto [alice, bob] = Pair(kForBlockKeys);
  const Stream keys = RandomStream(32, 1), plain = RandomStream(10 * 512, 2);
  const EncryptionKey key = Must(EncryptionKey::Create(alice.pd, keys));
  const Signature dif = {.reference_tag = 7};
  Scattered source(alice, plain,
                   {.wire = dif, .encryption = Encryption{.key = &key, .unit_bytes = 520}});
  EXPECT_EQ(Sent(alice, source.key, 5200, bob), Encrypted(WithFields(plain, dif), keys, 520, 0));
  source.Map({.wire = dif, .encryption = Encryption{.key = &key, .covers_signatures = false}});
  EXPECT_EQ(Sent(alice, source.key, 5200, bob), WithFields(Encrypted(plain, keys, 512, 0), dif));
}

TEST_F(Encrypting, AWrongKeytagFailsTheTransfer) {
  auto [alice, bob] = Pair(kForBlockKeys);
  const Stream material = RandomStream(40, 1);
  const EncryptionKey key = Must(EncryptionKey::Create(alice.pd, material, {.has_keytag = true}));
  Encryption encryption = {.key = &key};
  std::ranges::copy(Bytes(material).last(8), encryption.keytag.begin());
  Scattered source(alice, Stream(512), {.encryption = encryption});
  EXPECT_EQ(Sent(alice, source.key, 512, bob),
            Encrypted(Stream(512), Stream(material.begin(), material.end() - 8), 512, 0));
  encryption.keytag[3] ^= 1;
  source.Map({.encryption = encryption});
  Must(alice.qp.Write(source.key.Slice(0, 512), bob.mr.Remote()));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kLocalProtection);
  EXPECT_EQ(Must(alice.qp.QueryState()), fw::QpState::kError);
}

TEST_F(Encrypting, BadMaterialIsRefused) {
  const Pd pd = Must(Pd::Create(device()));
  EXPECT_ERROR(EncryptionKey::Create(pd, RandomStream(48, 1)), "must have 32 or 64");
  EXPECT_FALSE(EncryptionKey::Create(pd, Stream(32, 7)).ok());  // XTS needs two keys that differ.
  const Stream credential(48);
  EXPECT_ERROR(EncryptionKey::Create(pd, RandomStream(40, 1), {.wrapped_credential = credential}),
               "only as plaintext");
}

TEST(Ciphers, TheVectorsHoldUnderLoss) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Fabric fabric({.seed = seed});
    auto [alice, bob] = fabric.ConnectedPair({kForBlockKeys.qp, {.mtu = 256}});
    const Fabric::Fault loss = fabric.Inject("drop=0.05");
    ExpectVectors(alice, bob);
    EXPECT_GT(loss.times_fired(), 0);
  }
}

TEST(Ciphers, SignedAndEncryptedBlocksSurviveLoss) {
  uint64_t faults_fired = 0;
  for (uint64_t seed = 0; seed < 90; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Fabric fabric({.seed = seed});
    auto [alice, bob] = fabric.ConnectedPair({kForBlockKeys.qp, {.mtu = 256U << random() % 5}});
    const Stream keys = RandomStream(32 << random() % 2, seed);
    const uint32_t unit = std::array{512U, 520U, 4096U, 4160U}[random() % 4];
    const Stream plain = RandomStream(unit * (1 + random() % 20), seed + 1);
    const auto wire = random() % 2 ? std::optional(Signature{.block_bytes = unit}) : std::nullopt;
    const EncryptionKey key = Must(EncryptionKey::Create(alice.pd, keys));
    const Stream stored = Encrypted(plain, keys, unit, seed);
    const Scattered source(
        alice, plain,
        {.wire = wire,
         .encryption = Encryption{
             .key = &key, .unit_bytes = unit, .first_tweak = seed, .covers_signatures = false}});
    Scattered disk(bob, Stream(plain.size()), {.wire = wire});
    const auto fault = fabric.Inject("drop=0.03,duplicate=0.02,reorder=0.02");
    const size_t size = WithFields(stored, wire).size();
    Transfer(seed, alice, source.key, bob, disk.key, size);
    ASSERT_EQ(disk.contents(), stored);
    std::ranges::fill(alice.memory, 0);
    Transfer(random(), bob, disk.key, alice, source.key, size);
    ASSERT_EQ(source.contents(), plain);
    ASSERT_THAT(fabric.reports(), IsEmpty());
    faults_fired += fault.times_fired();
  }
  EXPECT_GT(faults_fired, 100);
}

// The key is that of RFC 3394, section 4.6, whose wrapping key the model has as its import key.
TEST(Ciphers, WrappedKeysNeedTheCredential) {
  Fabric fabric;
  emu::FunctionOptions function = fabric.default_function();
  function.adapter.profile.capabilities["crypto.wrapped_import_method"] = 4;
  Endpoint alice(fabric.AddDevice({}, function), kForBlockKeys), bob(fabric.AddDevice());
  Connect(alice, bob);
  const Stream plain = FromHex("00112233445566778899aabbccddeeff000102030405060708090a0b0c0d0e0f");
  Stream wrapped =
      FromHex("28c9f404c4b810f4cbccb35cfb87f8263f5786e2d80ed326cbc7f0e71a99f43bfb988b9b7a02dd21");
  Stream credential = FromHex(
      "b80a30afa50953c008220d340190cea47426b49e4e999aec7e26fe93dc7f898d"
      "2cb5050828c841093f9bafef587fc518");
  const EncryptionKey key =
      Must(EncryptionKey::Create(alice.pd, wrapped, {.wrapped_credential = credential}));
  const Scattered source(alice, Stream(512), {.encryption = Encryption{.key = &key}});
  EXPECT_EQ(Sent(alice, source.key, 512, bob), Encrypted(Stream(512), plain, 512, 0));

  EXPECT_ERROR(EncryptionKey::Create(alice.pd, plain), "only wrapped");
  wrapped[0] ^= 1;
  EXPECT_ERROR(EncryptionKey::Create(alice.pd, wrapped, {.wrapped_credential = credential}),
               "CREATE_DEK");
  credential[0] ^= 1;
  EXPECT_ERROR(EncryptionKey::Create(alice.pd, wrapped, {.wrapped_credential = credential}),
               "CREATE_CRYPTO_LOGIN");
}

TEST(Ciphers, ADestroyedKeyEncryptsNoMore) {
  Fabric fabric;
  auto [alice, bob] = fabric.ConnectedPair(kForBlockKeys);
  std::optional key = Must(EncryptionKey::Create(alice.pd, RandomStream(32, 1)));
  const Scattered source(alice, Stream(512, 1), {.encryption = Encryption{.key = &*key}});
  key.reset();
  Must(alice.qp.Write(source.key.Slice(0, 512), bob.mr.Remote()));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kLocalProtection);
  EXPECT_EQ(bob.memory[0], 0);
}

TEST(Ciphers, NoTraceHoldsAKey) {
  const std::string path = ::testing::TempDir() + "keys-" + std::to_string(getpid());
  const Stream keys = RandomStream(64, 1);
  {
    Fabric fabric({.trace = path});
    auto [alice, bob] = fabric.ConnectedPair(kForBlockKeys);
    const EncryptionKey key = Must(EncryptionKey::Create(alice.pd, keys));
    const Scattered source(alice, Stream(512), {.encryption = Encryption{.key = &key}});
    Sent(alice, source.key, 512, bob);
  }
  std::ifstream file(path, std::ios::binary);
  const Stream trace(std::istreambuf_iterator<char>(file), {});
  std::filesystem::remove(path);
  const auto holds = [&](Bytes part) {
    return memmem(trace.data(), trace.size(), part.data(), part.size()) != nullptr;
  };
  EXPECT_TRUE(holds(FromHex("0a0000000000000c"))) << "no CREATE_DEK";
  for (size_t at = 0; at < keys.size(); at += 8)
    EXPECT_FALSE(holds(Bytes(keys).subspan(at, 8))) << at;
}

}  // namespace
}  // namespace wick::testing
