-- What a document holds that could not be read: a list of {kind, count, places}.
ALTER TABLE knowledge_documents ADD COLUMN unread jsonb NOT NULL DEFAULT '[]';
