/* SPDX-License-Identifier: BSD-2-Clause */
#include "catalog.h"

#include "discover.h"
#include "library.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const search_path[] = {
	SYSCONFDIR "/dat.conf", // NOLINT(bugprone-suspicious-missing-comma)
	"/etc/dat.conf",        "/etc/rdma/dat.conf", "/usr/local/etc/dat.conf", NULL,
};

/* dat.conf is read on first use, by which time the program may have changed directory. */
static char first_directory[PATH_MAX];

__attribute__((constructor)) static void note_directory(void)
{
	const char *override = secure_getenv("DAT_OVERRIDE");

	if (override && *override != '/' && !getcwd(first_directory, sizeof(first_directory)))
		first_directory[0] = '\0';
}

static bool append(struct datr_catalog *catalog, const struct datr_entry *entry)
{
	if (catalog->count == catalog->capacity) {
		size_t capacity = DAPL_MAX(16, 2 * catalog->capacity);
		struct datr_entry *grown = reallocarray(catalog->entries, capacity, sizeof(*grown));

		if (!grown)
			return false;
		catalog->entries = grown;
		catalog->capacity = capacity;
	}
	catalog->entries[catalog->count++] = *entry;
	return true;
}

bool datr_catalog_offer(struct datr_catalog *catalog, const char *name, const char *library,
			const char *params)
{
	for (size_t i = 0; i < catalog->count; i++)
		if (!catalog->entries[i].fault && strcmp(catalog->entries[i].name, name) == 0)
			return true;

	char *own_name = strdup(name);
	char *own_params = strdup(params);
	struct datr_entry entry = { .name = own_name,
				    .library = library,
				    .params = own_params,
				    .major = DAT_VERSION_MAJOR,
				    .minor = DAT_VERSION_MINOR };

	if (own_name && own_params && append(catalog, &entry))
		return true;
	free(own_name);
	free(own_params);
	return false;
}

/* Opening a FIFO that has no writer would block for ever. */
static int open_conf(const char *path)
{
	char anchored[2 * PATH_MAX];

	if (*path != '/' && *first_directory) {
		snprintf(anchored, sizeof(anchored), "%s/%s", first_directory, path);
		path = anchored;
	}

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (fd >= 0)
		fcntl(fd, F_SETFL, 0);
	return fd;
}

/* The first file that exists is the one, even if it cannot be read. */
static int find_conf(struct datr_catalog *catalog, const char *override, const char *const *search)
{
	const char *const only[] = { override, NULL };

	for (const char *const *path = override ? only : search; *path; path++) {
		int fd = open_conf(*path);

		if (fd < 0 && !override && (errno == ENOENT || errno == ENOTDIR))
			continue;
		if (fd < 0)
			snprintf(catalog->fault, sizeof(catalog->fault), "cannot open: %m");
		snprintf(catalog->path, sizeof(catalog->path), "%s", *path);
		return fd;
	}
	return -1;
}

/* Returns the size of the text, which is 0 if the file is at fault. */
static size_t read_text(struct datr_catalog *catalog, int fd)
{
	size_t size = 0;
	ssize_t got = 1;

	while (got > 0 && size <= DATR_CONF_MAX_BYTES) {
		got = TEMP_FAILURE_RETRY(
			read(fd, catalog->text + size, DATR_CONF_MAX_BYTES + 1 - size));
		size += (size_t)DAPL_MAX(got, 0);
	}

	if (got < 0)
		snprintf(catalog->fault, sizeof(catalog->fault), "cannot read: %m");
	else if (size > DATR_CONF_MAX_BYTES)
		snprintf(catalog->fault, sizeof(catalog->fault),
			 "larger than the limit of %d bytes (1 MiB)", DATR_CONF_MAX_BYTES);
	else if (size >= 2 && (memcmp(catalog->text, "\xff\xfe", 2) == 0 ||
			       memcmp(catalog->text, "\xfe\xff", 2) == 0))
		snprintf(catalog->fault, sizeof(catalog->fault), "UTF-16; save the file as UTF-8");
	return *catalog->fault ? 0 : size;
}

static bool read_entries(struct datr_catalog *catalog, int fd)
{
	catalog->text = malloc(DATR_CONF_MAX_BYTES + 1);
	if (!catalog->text)
		return false;

	size_t size = read_text(catalog, fd);
	char *trimmed = realloc(catalog->text, size + 1);

	if (trimmed)
		catalog->text = trimmed;

	struct datr_conf_reader reader = datr_conf_begin(catalog->text, size);

	for (struct datr_entry entry; datr_conf_next(&reader, &entry);)
		if (!append(catalog, &entry))
			return false;
	return true;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_line(const void *left, const void *right)
{
	const struct datr_entry *a = left, *b = right;

	return COMPARE(a->line, b->line);
}

/* Entries that cannot be opened sort last, as equals. */
static int by_key(const struct datr_entry *a, const struct datr_entry *b)
{
	if (!datr_entry_usable(a) || !datr_entry_usable(b))
		return COMPARE(datr_entry_usable(b), datr_entry_usable(a));
	if (a->major != b->major)
		return COMPARE(a->major, b->major);
	if (a->minor != b->minor)
		return COMPARE(a->minor, b->minor);
	if (a->thread_safe != b->thread_safe)
		return COMPARE(a->thread_safe, b->thread_safe);
	return strcmp(a->name, b->name);
}

bool datr_same_key(const struct datr_entry *a, const struct datr_entry *b)
{
	return datr_entry_usable(a) && by_key(a, b) == 0;
}

static int by_key_then_line(const void *a, const void *b)
{
	int order = by_key(a, b);

	return order ? order : by_line(a, b);
}

/* Sorting keeps this quick for the largest file. */
static void mark_alternates(struct datr_catalog *catalog)
{
	struct datr_entry *entries = catalog->entries;

	if (catalog->count < 2)
		return;
	qsort(entries, catalog->count, sizeof(*entries), by_key_then_line);
	for (size_t i = 1; i < catalog->count; i++)
		entries[i].alternate = datr_same_key(&entries[i - 1], &entries[i]);
	qsort(entries, catalog->count, sizeof(*entries), by_line);
}

struct datr_catalog *datr_catalog_read(const struct dapl_settings *settings,
				       const struct datr_places *places)
{
	char providers[PATH_MAX];
	const struct datr_places real = { search_path, "/sys", providers };
	struct datr_catalog *catalog = calloc(1, sizeof(*catalog));
	bool complete = true;

	if (!catalog)
		return NULL;
	if (!places) {
		datr_library_directory(providers);
		places = &real;
	}

	int fd = find_conf(catalog, settings->override, places->search);

	if (fd >= 0) {
		complete = read_entries(catalog, fd);
		close(fd);
		mark_alternates(catalog);
	}
	if (complete && !settings->override && settings->discover)
		complete = datr_discover(catalog, places, settings->tcp_interface);
	if (complete)
		return catalog;
	datr_catalog_free(catalog);
	return NULL;
}

void datr_catalog_free(struct datr_catalog *catalog)
{
	if (!catalog)
		return;
	for (size_t i = 0; i < catalog->count; i++) {
		if (catalog->entries[i].line)
			continue;
		free((char *)catalog->entries[i].name);
		free((char *)catalog->entries[i].params);
	}
	free(catalog->entries);
	free(catalog->text);
	free(catalog);
}
