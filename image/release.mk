# The images that an operator boots. All hold build/image/initramfs and the metal kernel.

# From the command line only: other programs keep variables of these names in the environment.
export CONFIG :=
export FIRMWARE :=
export RELEASE :=
export SECURE_BOOT :=

metal_kernel := $(deps)/kernel-metal/kernel
notices := build/sbom.cdx.json build/licenses.txt
netboot := $(addprefix build/netboot/,kernel initramfs seed kiln.ipxe)
disk_images := build/kiln.img build/kiln.qcow2 build/kiln-aws.vmdk build/kiln-gcp.tar.gz

.PHONY: image image-raw image-qcow2 image-aws image-gcp image-netboot image-update
.PHONY: check-reproducible
image: build/SHA256SUMS
image-raw: build/kiln.img
image-qcow2: build/kiln.qcow2
image-aws: build/kiln-aws.vmdk
image-gcp: build/kiln-gcp.tar.gz
image-netboot: $(netboot) $(notices)
image-update: build/kiln.update

build/obj/host-system.ok: $(deps)/kernel-metal.key build/image/initramfs
	$(call step,SIZE,'the host system') image/check-size $(metal_kernel) build/image/initramfs && \
		touch $@

build/obj/site.id: FORCE build/bin/kiln | packages-image
	@image/gather-site $(basename $@) "$$CONFIG" "$$FIRMWARE"

$(notices) &: image/notices.py image/sources.list build/image/sources.txt build/obj/host-system.ok \
		$(deps)/grub.key $(deps)/copyrights.key $(deps)/state.key | packages-image
	$(call step,SBOM,'$(notices)') /usr/bin/python3 image/notices.py $(notices)

# Changes with the version, and with the public halves of the keys.
build/obj/release.id: FORCE | $(if $(SECURE_BOOT),packages-signing)
	@mkdir -p $(@D) && . image/common.sh && { echo "$$RELEASE"; [[ ! $$SECURE_BOOT ]] || \
		cat "$$SECURE_BOOT"/{db.crt,grub.pub} | sha256; } | update_file $@

system_inputs := image/system.sh image/secure-boot lib/version.h lib/storage/state_format.h build/image/initramfs
disk_inputs := image/make-disk image/boot/grub.cfg image/boot/cmdline.cfg $(system_inputs) \
	$(deps)/grub.key $(deps)/state.key
release_inputs := $(disk_inputs) $(notices) build/obj/site.id build/obj/release.id
# $(call release_disk,OUTPUT,KERNEL WORDS)
release_disk = image/make-disk $1 $(metal_kernel) '$2' $(notices) $$(find build/obj/site -type f | sort)
# Runs $1, which reads the raw image $(tmp).d/disk.raw, with the kernel words $2.
from_raw = trap 'rm -rf $(tmp).d' EXIT && mkdir $(tmp).d && \
	$(call release_disk,$(tmp).d/disk.raw,$2) && $1

build/kiln.img: $(release_inputs)
	$(call step,DISK) $(call release_disk,$@)

build/kiln.update: image/make-update $(system_inputs) build/obj/host-system.ok build/obj/release.id
	$(call step,UPDATE) image/make-update $@ $(metal_kernel) build/image/initramfs

build/kiln.qcow2: build/kiln.img
	$(call step,QCOW2) qemu-img convert -f raw -O qcow2 -c -o compression_type=zstd $< $(tmp) && \
		$(publish)

# An EBS volume can stall for longer than the 30 s after which the kernel gives up on a request.
build/kiln-aws.vmdk: $(release_inputs)
	$(call step,VMDK) $(call from_raw,$(to_vmdk),kiln_cloud=aws nvme_core.io_timeout=4294967295) && \
		$(publish)
to_vmdk = qemu-img convert -f raw -O vmdk -o subformat=streamOptimized $(tmp).d/disk.raw $(tmp)

build/kiln-gcp.tar.gz: $(release_inputs)
	$(call step,TAR) export SIZE_UNIT=1G && $(call from_raw,$(to_tar),kiln_cloud=gcp) && $(publish)
to_tar = tar -c --format=oldgnu --sparse --owner=0 --group=0 --numeric-owner -C $(tmp).d disk.raw | \
	gzip -1n >$(tmp)

build/netboot/kernel: build/obj/host-system.ok
	$(call step,COPY) cp $(metal_kernel) $(tmp) && $(publish)

build/netboot/initramfs: build/image/initramfs build/obj/host-system.ok
	$(call step,COPY) cp $< $(tmp) && $(publish)

build/netboot/seed: $(deps)/state.key $(deps)/uapi.key image/make-initramfs
	$(call step,CPIO) image/make-initramfs seed | zstd -1 >$(tmp) && $(publish)

# The operator's files lie beside the script, which fetches them.
build/netboot/kiln.ipxe: image/boot/kiln.ipxe build/obj/site.id
	$(call step,COPY) rm -f $(@D)/{kiln.yaml,firmware.cpio} && \
		find build/obj/site -type f -exec cp -t $(@D) {} + && cp $< $(tmp) && $(publish)

build/SHA256SUMS: $(disk_images) build/kiln.update $(netboot) $(notices)
	$(call step,HASH) (cd build && sha256sum $(patsubst build/%,%,$(disk_images) $(notices)) \
		kiln.update netboot/*) >$(tmp) && $(publish)

# For `make test`, which has no time for the metal kernel.
build/test/kiln.img: $(disk_inputs) build/image/kernel
	$(call step,DISK) RELEASE= SECURE_BOOT= image/make-disk $@ build/image/kernel ''

check-reproducible: build/obj/host-system.ok $(deps)/grub.key
	@image/check-reproducible $(SHARE)
