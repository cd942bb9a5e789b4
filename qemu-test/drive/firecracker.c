/* Firecracker, without its jailer, with the root on pmem and its snapshot mapped from a file. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "qemu-test/drive/talk.h"

#define PROGRAM "/mnt/probe/firecracker"
#define STRING_OF(macro) QUOTED(macro)
#define QUOTED(words) #words

static void call(struct guest *g, const char *request, const char *body)
{
	char reply[4096] = "";

	send_text(g->control, "%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", request, strlen(body),
		  body);
	check((int)read(g->control, reply, sizeof(reply) - 1), request);
	if (strncmp(reply, "HTTP/1.1 204", strlen("HTTP/1.1 204")) != 0)
		die("%s: %s", request, reply);
}

static void spawn(struct guest *g, const char *config)
{
	const char *const argv[] = { PROGRAM,	"--api-sock", "api",
				     "--level", "Error",      config ? "--config-file" : NULL,
				     config,	NULL };

	guest_spawn(g, argv, NULL, 0);
}

static void connect_agent(struct guest *g)
{
	char answer = '\0';

	g->agent = connect_unix("vsock");
	send_text(g->agent, "CONNECT %d\n", AGENT_PORT);
	while (answer != '\n')
		if (read(g->agent, &answer, 1) != 1)
			die("Firecracker did not connect to the agent");
}

static void write_config(const char *path)
{
	FILE *file = fopen(path, "we");

	if (!file)
		die("%s: %m", path);
	fprintf(file,
		"{\"boot-source\": {\"kernel_image_path\": \"%s\", \"initrd_path\": \"%s\", \"boot_args\": \"%s\"},"
		" \"machine-config\": {\"vcpu_count\": 1, \"mem_size_mib\": %d},"
		" \"drives\": [{\"drive_id\": \"disk\", \"path_on_host\": \"disk\", \"is_root_device\": false}],"
		" \"pmem\": [{\"id\": \"root\", \"path_on_host\": \"%s\", \"read_only\": true}],"
		" \"vsock\": {\"guest_cid\": 3, \"uds_path\": \"vsock\"}}",
		GUEST_KERNEL, GUEST_INITRAMFS, guest_command_line(), GUEST_MEMORY_MIB, GUEST_ROOT);
	check(fclose(file), path);
}

static void boot(struct guest *g)
{
	const struct sockaddr_un address = { AF_UNIX, "vsock_" STRING_OF(AGENT_PORT) };
	cleanup_close int knocks = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	check(bind(knocks, (const struct sockaddr *)&address, sizeof(address)) ?: listen(knocks, 1),
	      "listen for the agent");
	write_config("config");
	spawn(g, "config");
	close(check(accept(knocks, NULL, NULL), "accept the agent's knock"));
	connect_agent(g);
	talk_set_up(g);
}

static void restore(struct guest *g)
{
	spawn(g, NULL);
	g->control = connect_unix("api");
	call(g, "PUT /snapshot/load",
	     "{\"snapshot_path\": \"" SNAPSHOT_DIR
	     "/state\", \"resume_vm\": true, \"mem_backend\": "
	     "{\"backend_type\": \"File\", \"backend_path\": \"" SNAPSHOT_DIR "/memory\"}}");
	connect_agent(g);
	talk_seed(g);
}

static void bake(struct guest *g)
{
	boot(g);
	talk_rehearse(g);
	g->control = connect_unix("api");
	call(g, "PATCH /vm", "{\"state\": \"Paused\"}");
	call(g, "PUT /snapshot/create",
	     "{\"snapshot_path\": \"state\", \"mem_file_path\": \"memory\"}");
}

const struct vmm vmm_firecracker = { "firecracker", boot, restore, bake };
