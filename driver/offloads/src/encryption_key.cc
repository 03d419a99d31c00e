#include <cstring>

#include "absl/strings/str_format.h"
#include "encryption_key_state.h"
#include "wick/fw/decode.h"
#include "wick/fw/protection.h"
#include "wick/protection.h"

namespace wick {
namespace {

// Leaves no copy of the material on the stack.
template <class Command>
absl::StatusOr<internal::NewObject> CreateWithMaterial(internal::DeviceState& device,
                                                       Command& command, Bytes material) {
  const auto* field = std::ranges::find_if(Command::kFields, fw::internal::IsSecret);
  std::ranges::copy(material, fw::AsMutableBytes(command).subspan(field->first_bit / 8).begin());
  typename Command::Reply reply;
  auto object = device.channel->Create(fw::AsBytes(command), fw::AsMutableBytes(reply));
  const uint32_t number = internal::CreatedNumber(fw::AsBytes(command), fw::AsBytes(reply));
  explicit_bzero(command.w, sizeof(command.w));
  WICK_RETURN_IF_ERROR(object.status());
  return internal::NewObject{*std::move(object), number};
}

absl::StatusOr<internal::NewObject> LogIn(internal::DeviceState& device,
                                          const EncryptionKeyOptions& options) {
  constexpr size_t kCredentialBytes = 48;
  WICK_RETURN_IF_ERROR(internal::CheckRange("the size of wrapped_credential",
                                            options.wrapped_credential.size(), kCredentialBytes,
                                            kCredentialBytes));
  WICK_RETURN_IF_ERROR(internal::CheckRange("credential_id or import_key_id",
                                            options.credential_id | options.import_key_id, 0,
                                            fw::kQueueNumberMask));
  auto command = fw::CreateCryptoLogin()
                     .set_credential_pointer(options.credential_id)
                     .set_session_import_kek_ptr(options.import_key_id);
  return CreateWithMaterial(device, command, options.wrapped_credential);
}

}  // namespace

absl::StatusOr<EncryptionKey> EncryptionKey::Create(const Pd& pd, Bytes material,
                                                    const EncryptionKeyOptions& options) {
  const auto& device = StateOf(pd)->device;
  WICK_RETURN_IF_ERROR(internal::CheckOffered(device->info.encryption, "AES-XTS"));
  const internal::Lock lock(device->mutex);
  WICK_ASSIGN_OR_RETURN(const auto caps, internal::QueryCaps<fw::CryptoCaps>(
                                             *device->channel, fw::CapabilityType::kCrypto));
  const bool is_wrapped = (caps.wrapped_import_method() & fw::kWrapsXtsKeys) != 0;
  if (is_wrapped == options.wrapped_credential.empty()) {
    return absl::FailedPreconditionError(
        is_wrapped ? "the adapter takes keys only wrapped; give a wrapped_credential"
                   : "the adapter takes keys only as plaintext");
  }
  const size_t extra =
      (is_wrapped ? fw::kWrappingBytes : 0) + (options.has_keytag ? fw::kKeytagBytes : 0);
  if (material.size() != 32 + extra && material.size() != 64 + extra) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the key has %d bytes, but must have %d or %d", material.size(), 32 + extra, 64 + extra));
  }
  // The key outlasts the login.
  WICK_ASSIGN_OR_RETURN(const internal::NewObject login,
                        is_wrapped ? LogIn(*device, options) : internal::NewObject());
  auto command =
      fw::CreateDek()
          .set_key_size(material.size() == 32 + extra ? fw::kKeyOf128Bits : fw::kKeyOf256Bits)
          .set_has_keytag(options.has_keytag)
          .set_key_purpose(fw::kKeyForXts)
          .set_pd(pd.number());
  WICK_ASSIGN_OR_RETURN(internal::NewObject made, CreateWithMaterial(*device, command, material));
  EncryptionKey key(internal::MakeState<internal::EncryptionKeyState>(device));
  key.state_->pd = StateOf(pd);
  key.state_->object = std::move(made.object);
  key.state_->number = made.number;
  return key;
}

}  // namespace wick
