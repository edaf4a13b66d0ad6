/* SPDX-License-Identifier: BSD-2-Clause */
#include "soft/secret.h"

#include <limits.h>
#include <nettle/base16.h>
#include <nettle/memops.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define FILE_NAME ".dapl-secret"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
	MAX_SIZE = 4096,
	RANDOM_SIZE = 32,
};

/* What an editor or a shell adds around the text is no part of it. */
static bool take_text(struct soft_secret *secret, const char *text, size_t size)
{
	const size_t mark = strlen(BYTE_ORDER_MARK);

	if (size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0) {
		text += mark;
		size -= mark;
	}
	while (size && (text[size - 1] == '\n' || text[size - 1] == '\r'))
		size--;
	hmac_sha256_set_key(&secret->key, size, (const uint8_t *)text);
	secret->known = size;
	return secret->known;
}

void soft_secret_init(struct soft_secret *secret, const char *setting)
{
	if (setting)
		take_text(secret, setting, strlen(setting));
}

static const char *home_folder(char *room, size_t size)
{
	const char *home = secure_getenv("HOME");
	struct passwd entry;
	struct passwd *found = NULL;

	if (home && *home)
		return home;
	getpwuid_r(geteuid(), &entry, room, size, &found);
	return found ? found->pw_dir : "~";
}

/*
 * The file gets its name only once it is whole, and by link(), which never replaces another and is
 * atomic on NFS. So of many processes that make one at once, all read the same. Sets errno.
 */
static void make_file(const char *path)
{
	char temporary[PATH_MAX + 8];
	uint8_t random[RANDOM_SIZE];
	char text[2 * RANDOM_SIZE + 1];

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return;
	base16_encode_update(text, sizeof(random), random);
	text[sizeof(text) - 1] = '\n';
	snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);

	int fd = dapl_descriptor(mkostemp(temporary, O_CLOEXEC));

	if (fd < 0)
		return;

	bool made = !fchmod(fd, S_IRUSR | S_IWUSR) &&
		    write(fd, text, sizeof(text)) == sizeof(text) && !fsync(fd) &&
		    !link(temporary, path);
	int error = made ? ENOENT : errno;

	close(fd);
	unlink(temporary);
	errno = error;
}

/* A named pipe must not block us. */
static int open_file(const char *path)
{
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
	int fd = open(path, flags);

	if (fd >= 0 || errno != ENOENT)
		return dapl_descriptor(fd);
	make_file(path);

	int error = errno;

	fd = open(path, flags);
	errno = error;
	return dapl_descriptor(fd);
}

/* Returns what is wrong with the file, or NULL. */
static const char *read_file(struct soft_secret *secret, int fd)
{
	char text[MAX_SIZE + 1];
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return strerror(errno);
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return "other users have access to it, which 'chmod 600' ends";

	ssize_t size = read(fd, text, sizeof(text));

	if (size < 0)
		return strerror(errno);
	if (size > MAX_SIZE)
		return "it is longer than 4096 bytes";
	return take_text(secret, text, size) ? NULL : "it is empty, and may be removed";
}

bool soft_secret_load(struct soft_secret *secret)
{
	char room[4096];
	char path[PATH_MAX];

	if (secret->known)
		return true;
	snprintf(path, sizeof(path), "%s/" FILE_NAME, home_folder(room, sizeof(room)));

	int fd = open_file(path);
	const char *problem = read_file(secret, fd);

	dapl_close(fd);
	if (problem)
		snprintf(
			secret->problem, sizeof(secret->problem),
			"the secret in %.160s cannot be used: %s; DAPL_SECRET can give one instead",
			path, problem);
	return !problem;
}

void soft_secret_prove(const struct soft_secret *secret, const struct soft_transcript *transcript,
		       bool caller, uint8_t proof[SHA256_DIGEST_SIZE])
{
	const char *role = caller ? "dapl caller" : "dapl listener";
	struct hmac_sha256_ctx hmac = secret->key;

	hmac_sha256_update(&hmac, strlen(role), (const uint8_t *)role);
	hmac_sha256_update(&hmac, sizeof(*transcript), (const uint8_t *)transcript);
	hmac_sha256_digest(&hmac, SHA256_DIGEST_SIZE, proof);
}

bool soft_secret_check(const struct soft_secret *secret, const struct soft_transcript *transcript,
		       bool caller, const uint8_t proof[SHA256_DIGEST_SIZE])
{
	uint8_t expected[SHA256_DIGEST_SIZE];

	soft_secret_prove(secret, transcript, caller, expected);
	return memeql_sec(expected, proof, sizeof(expected));
}
