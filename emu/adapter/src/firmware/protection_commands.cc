// Commands for PSVs, encryption keys, and the logins under which those come wrapped.
#include <numeric>

#include "firmware/firmware.h"
#include "wick/fw/protection.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

// A real adapter is given its import key and its credential when it is commissioned. The model has
// one of each, with the number zero, and their bytes count up from zero. They keep nothing secret.
constexpr size_t kImportKeyBytes = 32, kCredentialBytes = 40;

std::vector<u8> CountingBytes(size_t size) {
  std::vector<u8> bytes(size);
  std::iota(bytes.begin(), bytes.end(), 0);
  return bytes;
}

// Gives what OpenSSL makes, or refuses the command for its reason.
template <class Make>
auto WithOpenSsl(Make make) {
  try {
    return make();
  } catch (const std::runtime_error& error) {
    Refuse(CommandStatus::kInternalError, "%s", error.what());
  }
}

std::vector<u8> Imported(Bytes material, size_t plain_bytes) {
  return WithOpenSsl([&] {
    return Unwrap(CountingBytes(kImportKeyBytes), material.first(plain_bytes + kWrappingBytes));
  });
}

void NewPsvs(Firmware& firmware, const CreatePsv& in, CreatePsv::Reply& out, Call& call) {
  Objects& objects = firmware.engine.objects;
  RequireParameter(in.num_psv() == 1 || in.num_psv() == 2, "num_psv is not 1 or 2");
  const auto add = [&] {
    auto psv = std::make_unique<Psv>();
    psv->pd = call.Use(objects.pds, in.pd());
    return call.Add(objects.protections.psvs, std::move(psv)).number;
  };
  out.set_psv0_index(add());
  if (in.num_psv() == 2) out.set_psv1_index(add());
}

void FreePsv(Firmware& firmware, const DestroyPsv& in, DestroyPsv::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.protections.psvs, in.psvn());
}

bool IsLoggedIn(const Firmware& firmware, u16 uid) {
  bool found = false;
  firmware.engine.objects.protections.logins.ForEach(
      [&](const Object& login) { found |= login.uid == uid; });
  return found;
}

void LogIn(Firmware& firmware, const CreateCryptoLogin& in, CreateCryptoLogin::Reply& out,
           Call& call) {
  RequireOffer(firmware.caps.crypto.wrapped_crypto_operational(), "wrapped_crypto_operational");
  Require(in.credential_pointer() == 0 && in.session_import_kek_ptr() == 0,
          CommandStatus::kBadResource, "the model has only credential 0 and import key 0");
  RequireParameter(Imported(in.key_material(), kCredentialBytes) == CountingBytes(kCredentialBytes),
                   "the credential is wrong, or is not wrapped by the import key");
  Require(!IsLoggedIn(firmware, call.uid), CommandStatus::kBadResourceState,
          "the user context has a login already");
  out.set_login_id(
      call.Add(firmware.engine.objects.protections.logins, std::make_unique<Object>()).number);
}

// Its state is always valid, since the model's credential cannot be withdrawn.
void GetLogin(Firmware& firmware, const QueryCryptoLogin& in, QueryCryptoLogin::Reply&,
              Call& call) {
  call.Find(firmware.engine.objects.protections.logins, in.login_id());
}

void LogOut(Firmware& firmware, const DestroyCryptoLogin& in, DestroyCryptoLogin::Reply&,
            Call& call) {
  call.Destroy(firmware.engine.objects.protections.logins, in.login_id());
}

// Both keys of XTS, and then any keytag.
std::vector<u8> PlainMaterial(const Firmware& firmware, const CreateDek& in, size_t size) {
  const auto material = in.key_material();
  if ((firmware.caps.crypto.wrapped_import_method() & kWrapsXtsKeys) == 0) {
    return {material.begin(), material.begin() + size};
  }
  Require(IsLoggedIn(firmware, in.uid()), CommandStatus::kBadResourceState,
          "this adapter takes keys only wrapped, and during a login");
  std::vector<u8> plain = Imported(material, size);
  RequireParameter(!plain.empty(), "the key is not wrapped by the import key, or has another size");
  return plain;
}

void NewDek(Firmware& firmware, const CreateDek& in, CreateDek::Reply& out, Call& call) {
  RequireAtMost("log_obj_range", in.log_obj_range(), 0);
  RequireAtMost("key_size", in.key_size(), kKeyOf256Bits);
  RequireParameter(in.key_purpose() == kKeyForXts, "only keys for AES-XTS are offered");
  const size_t half = size_t{16} << in.key_size();
  const std::vector<u8> plain =
      PlainMaterial(firmware, in, 2 * half + (in.has_keytag() ? kKeytagBytes : 0));
  const Bytes keys = Bytes(plain).first(2 * half);
  RequireParameter(!std::ranges::equal(keys.first(half), keys.last(half)),
                   "the two keys of XTS must differ");
  auto dek = std::make_unique<Dek>();
  dek->pd = call.Use(firmware.engine.objects.pds, in.pd());
  dek->key = WithOpenSsl([&] { return std::make_shared<XtsKey>(keys); });
  if (in.has_keytag()) dek->keytag = Be64(Load<u64>(&plain[keys.size()]));
  dek->opaque = in.opaque();
  out.set_dek_id(call.Add(firmware.engine.objects.protections.deks, std::move(dek),
                          u64{1} << firmware.caps.crypto.log_max_num_deks())
                     .number);
}

void GetDek(Firmware& firmware, const QueryDek& in, QueryDek::Reply& out, Call& call) {
  out.set_opaque(call.Find(firmware.engine.objects.protections.deks, in.dek_id()).opaque);
}

void FreeDek(Firmware& firmware, const DestroyDek& in, DestroyDek::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.protections.deks, in.dek_id());
}

constexpr Handler kProtectionHandlers[] = {
    Handle<CreatePsv, NewPsvs>(),         Handle<DestroyPsv, FreePsv>(),
    Handle<CreateCryptoLogin, LogIn>(),   Handle<QueryCryptoLogin, GetLogin>(),
    Handle<DestroyCryptoLogin, LogOut>(), Handle<CreateDek, NewDek>(),
    Handle<QueryDek, GetDek>(),           Handle<DestroyDek, FreeDek>(),
};

}  // namespace

std::span<const Handler> ProtectionHandlers() { return kProtectionHandlers; }

}  // namespace wick::emu::internal
